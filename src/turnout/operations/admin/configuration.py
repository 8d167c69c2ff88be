"""The settings in force, as `config list` shows them."""

import re

from turnout import settings

Sections = dict[str, dict[str, str]]

_HIDDEN = "< hidden >"

# Settings that end in _kwargs, _config and the like are JSON, which may hold anything.
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|authorization|apikey|api_key|access_key|private_key|headers"
    r"|(_key|_auth|_dsn|_cmd|_args|_kwargs|_config|_config_list)$"
)
_SECRET_NAMES = {"sql_alchemy_conn", "sql_alchemy_conn_async", "broker_url", "result_backend"}
_URL_WITH_LOGIN = re.compile(r"://.*@")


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
    return not is_default and bool(key in _SECRET_NAMES or _SECRET_NAME.search(key) or _URL_WITH_LOGIN.search(value))
