"""Looks up any of Airflow's options, under any name that it has had, whether or not Turnout acts on it."""

import configparser
import functools
import os
from pathlib import Path
from typing import NamedTuple

from turnout import settings

Name = tuple[str, str]

_MOVED_SECTIONS = {"kubernetes": "kubernetes_executor"}


class Option(NamedTuple):
    text: str
    # In Airflow's words: "env var", "airflow.cfg", "cmd" or "default".
    source: str


def find(name: Name, *, with_providers: bool) -> Option | None:
    """`with_providers` also searches the providers' defaults, which is slow since it imports a module of each."""
    names = _spellings(name)
    for each in names:
        if option := _given(each):
            return option
    defaults = [settings.lookup(*each) for each in names]
    # Turnout's own default takes precedence over Airflow's.
    text = next(filter(None, defaults), None) or _airflows_default([name, *names])
    if text is None and with_providers:
        text = _providers_defaults().get(names[0])
    if text is None and "" in defaults:
        text = ""
    return None if text is None else Option(text, "default")


def keys(section: str) -> list[str]:
    present = _MOVED_SECTIONS.get(section, section)
    return sorted({key for each, key in names() if _MOVED_SECTIONS.get(each, each) == present})


def names() -> set[Name]:
    airflows = {(section, key) for section in _known().sections() if ":" not in section for key in _known()[section]}
    return settings.names() | _providers_defaults().keys() | {name for name in airflows if name[0] != "moved"}


def _given(name: Name) -> Option | None:
    if name in settings.SENSITIVE:
        if not (text := settings.lookup(*name)):
            return None
    elif (text := settings.given(*name)) is None:
        return None
    in_file = settings.given(*name) == text
    source = "env var" if settings.variable(*name) in os.environ else "airflow.cfg" if in_file else "cmd"
    return Option(text if name in settings.SENSITIVE else os.path.expanduser(text), source)


def _spellings(name: Name) -> list[Name]:
    """Returns every name that the option has had, with the current one first."""
    section, key = name
    for old, new in _MOVED_SECTIONS.items():
        if section in (old, new):
            return [(new, key), (old, key)]
    return next((list(pair) for pair in _moves() if name in pair), [name])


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


@functools.cache
def _moves() -> list[tuple[Name, Name]]:
    return [(new.partition(".")[::2], old.partition(".")[::2]) for new, old in _known()["moved"].items()]


def _providers_defaults() -> dict[Name, str]:
    from turnout.sdk.extensions import providers

    return providers.default_settings()
