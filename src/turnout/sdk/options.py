"""Looks up any of Airflow's options, under any name that it has had, whether or not Turnout acts on it."""

import configparser
import functools
from pathlib import Path

from turnout import settings
from turnout.setting_names import Name, current_section, spellings
from turnout.settings import Setting


def find(name: Name, *, with_providers: bool) -> Setting | None:
    """`with_providers` also searches the providers' defaults, which is slow since it imports a module of each."""
    if setting := settings.given(*name):
        return setting
    names, ours = spellings(*name), settings.lookup(*name)
    # Turnout's own default takes precedence over Airflow's.
    text = ours or _airflows_default([name, *names])
    if text is None and with_providers:
        text = _providers_defaults().get(names[0])
    if text is None:
        text = ours
    return None if text is None else Setting(text, "default")


def keys(section: str) -> list[str]:
    return sorted({key for each, key in names() if current_section(each) == current_section(section)})


def names() -> set[Name]:
    airflows = {(section, key) for section in _known().sections() if ":" not in section for key in _known()[section]}
    return settings.names() | _providers_defaults().keys() | airflows


def _airflows_default(names: list[Name]) -> str | None:
    dialect = settings.text("turnout", "dialect").strip()
    for section, key in names:
        for part in (f"{section}:{dialect}", section):
            if _known().has_option(part, key):
                return _known()[part][key].replace("{home}", str(settings.home()))
    return None


@functools.cache
def _known() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, delimiters="=")
    parser.read_string(Path(__file__).with_name("airflow_defaults.cfg").read_text())
    return parser


def _providers_defaults() -> dict[Name, str]:
    from turnout.sdk.extensions import providers

    return providers.default_settings()
