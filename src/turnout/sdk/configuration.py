"""`conf`: settings, as DAG files and providers read them."""

import json
from collections.abc import Callable, Iterator, MutableMapping
from datetime import timedelta
from enum import Enum
from typing import Any

from turnout import setting_names, settings
from turnout.core.errors import UserError
from turnout.sdk import dates
from turnout.sdk.definition import pinned_code
from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.states import NOTSET
from turnout.sdk.utils.helpers import import_string
from turnout.secrets.masking import mask_secret
from turnout.secrets.names import is_sensitive


class Configuration:
    def __init__(self) -> None:
        self._added_sections: list[str] = []

    def get(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        if option := _find(section, key, with_providers=fallback is NOTSET):
            return option.text
        if fallback is NOTSET:
            raise AirflowConfigException(f"The setting [{section}] {key} is not set.")
        return fallback

    def get_mandatory_value(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return self.get(section, key, NOTSET if fallback is None else fallback)

    def getint(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._parsed(section, key, fallback, settings.whole_number, "a whole number")

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._parsed(section, key, fallback, float, "a number")

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._parsed(section, key, fallback, settings.truth, "True or False")

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        is_set = self.get(section, key, None)
        return self._parsed(section, key, None, json.loads, "JSON") if is_set else fallback

    def gettimedelta(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return timedelta(seconds=self.getint(section, key)) if self.get(section, key, None) else fallback

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = NOTSET, **_: Any) -> Any:
        text = self.get(section, key, fallback)
        return [item.strip() for item in text.split(delimiter) if item.strip()] if isinstance(text, str) else text

    get_mandatory_list_value = getlist

    def getenum(self, section: str, key: str, enum_class: type[Enum], fallback: Any = NOTSET, **_: Any) -> Any:
        def member(name: str) -> Enum:
            return enum_class[name if name in enum_class.__members__ else fallback]

        return self._parsed(section, key, fallback, member, f"one of {', '.join(enum_class.__members__)}")

    def getenumlist(self, section: str, key: str, enum_class: type[Enum], delimiter: str = ",", **options: Any) -> Any:
        names = self.getlist(section, key, delimiter, options.get("fallback", []))
        return [enum_class[name] for name in names if name in enum_class.__members__]

    def getimport(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        path = self.get(section, key, fallback)
        try:
            return import_string(path) if path else None
        except ImportError as error:
            raise AirflowConfigException(f"[{section}] {key} is {path!r}, which cannot be imported: {error}") from error

    def getsection(self, section: str, **_: Any) -> dict[str, Any] | None:
        """Returns the section's options, with numbers and booleans converted from text."""
        if section not in self:
            return None
        return {settings.as_written(section, key): settings.typed(text) for key, text in self[section].items()}

    def has_option(self, section: str, option: str, **_: Any) -> bool:
        return _find(section, option, with_providers=True) is not None

    def has_section(self, section: str) -> bool:
        return section.lower() in self._added_sections or bool(self.options(section))

    __contains__ = has_section

    def sections(self) -> list[str]:
        from turnout.sdk import options

        return sorted({*self._added_sections, *(section for section, _ in options.names())})

    def options(self, section: str) -> list[str]:
        from turnout.sdk import options

        return [key for key in options.keys(section.lower()) if self.has_option(section, key)]

    get_sections_including_defaults = sections
    get_options_including_defaults = options

    def items(self, section: str | None = None, **_: Any) -> list[tuple[str, Any]]:
        return list(self[section].items()) if section else [(name, self[name]) for name in self]

    def as_dict(self, display_source: bool = False, display_sensitive: bool = False, **_: Any) -> dict[str, Any]:
        def shown(section: str, key: str) -> object:
            text, source = _find(section, key, with_providers=True) or ("", "")
            is_secret = setting_names.is_sensitive(section, key) or is_sensitive(key)
            text = "< hidden >" if is_secret and source != "default" and not display_sensitive else text
            return (text, source) if display_source else text

        return {section: {key: shown(section, key) for key in self.options(section)} for section in self}

    def set(self, section: str, option: str, value: object = None) -> None:
        """Sets the option for this process only. As in Airflow, an environment variable still takes precedence."""
        if value is None:
            self.remove_option(section, option)
        else:
            settings.in_config_file()[section.lower(), option.lower()] = str(value)

    def remove_option(self, section: str, option: str, remove_default: bool = True) -> None:
        """The option's default is never removed, since Turnout may need it."""
        settings.in_config_file().pop((section.lower(), option.lower()), None)

    def add_section(self, section: str) -> None:
        self._added_sections.append(section.lower())

    def __iter__(self) -> Iterator[str]:
        return iter(self.sections())

    def __getitem__(self, section: str) -> "Section":
        if section not in self:
            raise KeyError(section)
        return Section(section)

    def _parsed(self, section: str, key: str, fallback: Any, parse: Callable[[str], Any], expected: str) -> Any:
        text = self.get(section, key, fallback)
        try:
            return parse(text) if isinstance(text, str) else text
        except (KeyError, ValueError):
            shown = "" if setting_names.is_sensitive(section.lower(), key.lower()) else f" is {text!r}, but"
            raise AirflowConfigException(f"The setting [{section}] {key}{shown} must be {expected}.") from None


class Section(MutableMapping[str, Any]):
    def __init__(self, name: str) -> None:
        self.name = name

    def __getitem__(self, key: str) -> Any:
        if not conf.has_option(self.name, key):
            raise KeyError(key)
        return conf.get(self.name, key)

    def __setitem__(self, key: str, value: Any) -> None:
        conf.set(self.name, key, value)

    def __delitem__(self, key: str) -> None:
        conf.remove_option(self.name, key)

    def __iter__(self) -> Iterator[str]:
        return iter(conf.options(self.name))

    def __len__(self) -> int:
        return len(conf.options(self.name))

    def get(self, key: str, fallback: Any = None) -> Any:
        return super().get(key, fallback)

    def __getattr__(self, name: str) -> Any:
        if name not in ("getint", "getfloat", "getboolean"):
            raise AttributeError(name)
        return lambda key, fallback=None: getattr(conf, name)(self.name, key, fallback)


def _find(section: str, key: str, *, with_providers: bool) -> settings.Setting | None:
    from turnout.sdk import options

    name = section.lower(), key.lower()
    try:
        option = options.find(name, with_providers=with_providers)
    except UserError as error:
        raise AirflowConfigException(str(error)) from None
    if option and option.source != "default" and setting_names.is_sensitive(*name):
        mask_secret(option.text)
    if option and name == ("core", "dags_folder") and pinned_code.placement and pinned_code.placement.is_copy:
        return option._replace(text=pinned_code.dags_folder())
    return option


def get_airflow_home() -> str:
    return str(settings.airflow_home())


conf = Configuration()

# Each is computed when it is first imported, since a test may set the home first, and TIMEZONE needs pendulum.
_CONSTANTS: dict[str, Callable[[], object]] = {
    "AIRFLOW_CONFIG": lambda: str(settings.config_file()),
    "AIRFLOW_HOME": get_airflow_home,
    "DAGS_FOLDER": pinned_code.dags_folder,
    "LOGGING_LEVEL": settings.log_level,
    "LOG_FORMAT": lambda: conf.get("logging", "log_format"),
    "PLUGINS_FOLDER": lambda: str(settings.path("core", "plugins_folder")),
    "SIMPLE_LOG_FORMAT": lambda: conf.get("logging", "simple_log_format"),
    "TIMEZONE": dates.default_timezone,
}


def __getattr__(name: str) -> Any:
    """Airflow 2 also has the methods of `conf` as functions."""
    if name in _CONSTANTS:
        return _CONSTANTS[name]()
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(conf, name)
