"""Looks up any of Airflow's options, under any name that it has had, whether or not Turnout acts on it."""

from turnout import airflow_defaults, settings
from turnout.setting_names import Name, current_section, spellings
from turnout.settings import Setting


def find(name: Name, *, with_providers: bool) -> Setting | None:
    """`with_providers` also searches the providers' defaults, which is slow since it imports a module of each."""
    if setting := settings.given(*name):
        return setting
    names, ours = spellings(*name), settings.lookup(*name)
    # Turnout's own default takes precedence over Airflow's.
    text = ours or airflow_defaults.of_dialect([name, *names])
    if text is None and with_providers:
        text = _providers_defaults().get(names[0])
    if text is None:
        text = ours
    return None if text is None else Setting(text, "default")


def keys(section: str) -> list[str]:
    return sorted({key for each, key in names() if current_section(each) == current_section(section)})


def names() -> set[Name]:
    return settings.names() | _providers_defaults().keys() | airflow_defaults.names()


def _providers_defaults() -> dict[Name, str]:
    from turnout.sdk.extensions import providers

    return providers.default_settings()
