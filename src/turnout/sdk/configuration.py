"""`conf`: settings, as DAG files and providers read them."""

import json
from collections.abc import Callable
from typing import Any

from turnout import settings
from turnout.core.errors import Refusal
from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.states import NOTSET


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

    def has_option(self, section: str, option: str) -> bool:
        return settings.lookup(section.lower(), option.lower()) is not None

    def _read(self, read: Callable[[str, str], Any], section: str, key: str, fallback: Any) -> Any:
        if fallback is not NOTSET and not self.has_option(section, key):
            return fallback
        try:
            return read(section.lower(), key.lower())
        except Refusal as refusal:
            raise AirflowConfigException(str(refusal)) from None


conf = Configuration()
AIRFLOW_HOME = str(settings.home())
DAGS_FOLDER = str(settings.path("core", "dags_folder"))
PLUGINS_FOLDER = str(settings.path("core", "plugins_folder"))
