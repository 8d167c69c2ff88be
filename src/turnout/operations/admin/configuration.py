"""The settings in force, as `config list` shows them."""

from turnout import settings
from turnout.setting_names import may_hold_secret

Sections = dict[str, dict[str, str]]

_HIDDEN = "< hidden >"


def in_force() -> Sections:
    """Returns the settings that have a default or are set in airflow.cfg or the environment, with secrets hidden."""
    sections: Sections = {}
    for section, key in sorted(settings.names()):
        if (value := settings.lookup(section, key)) is not None:
            sections.setdefault(section, {})[key] = _HIDDEN if _is_secret(section, key, value) else value
    return sections


def defaults() -> Sections:
    return {
        section: {key: value.replace("{home}", str(settings.home())) for key, value in sorted(values.items())}
        for section, values in sorted(settings.DEFAULTS.items())
    }


def _is_secret(section: str, key: str, value: str) -> bool:
    is_default = value == settings.DEFAULTS.get(section, {}).get(key, "")
    return not is_default and may_hold_secret(key, value)
