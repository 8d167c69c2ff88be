"""`conf`: settings, as DAG files and providers read them."""

import json
from collections.abc import Callable
from typing import Any

from turnout import settings
from turnout.core.errors import Refusal
from turnout.sdk import dates
from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.helpers import import_string
from turnout.sdk.states import NOTSET
from turnout.secrets.masking import mask_secret


class Configuration:
    def get(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(settings.text, section, key, fallback)

    get_mandatory_value = get

    def getint(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(settings.integer, section, key, fallback)

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(settings.number, section, key, fallback)

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        return self._read(settings.flag, section, key, fallback)

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        text = self.get(section, key, fallback=None)
        return json.loads(text) if text else fallback

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = NOTSET, **_: Any) -> Any:
        text = self.get(section, key, fallback)
        return [item.strip() for item in text.split(delimiter) if item.strip()] if isinstance(text, str) else text

    def getimport(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        path = self.get(section, key, fallback)
        return import_string(path) if path else None

    def has_option(self, section: str, option: str) -> bool:
        return settings.lookup(section.lower(), option.lower()) is not None

    def _read(self, read: Callable[[str, str], Any], section: str, key: str, fallback: Any) -> Any:
        if not self.has_option(section, key):
            if fallback is not NOTSET:
                return fallback
            _adopt_provider_default(section.lower(), key.lower())
        try:
            value = read(section.lower(), key.lower())
        except Refusal as refusal:
            raise AirflowConfigException(str(refusal)) from None
        if (section.lower(), key.lower()) in settings.SENSITIVE:
            mask_secret(value)
        return value


def _adopt_provider_default(section: str, key: str) -> None:
    from turnout.sdk import providers

    if (default := providers.default_setting(section, key)) is not None:
        settings.DEFAULTS.setdefault(section, {})[key] = default


conf = Configuration()
AIRFLOW_HOME = str(settings.home())
DAGS_FOLDER = str(settings.path("core", "dags_folder"))
PLUGINS_FOLDER = str(settings.path("core", "plugins_folder"))


def __getattr__(name: str) -> Any:
    # It takes pendulum, which most tasks never load.
    if name == "TIMEZONE":
        return dates.default_timezone()
    raise AttributeError(name)
