"""What a bug report needs to know about this installation. It opens no database, and shows no secret."""

import locale
import os
import platform
import re
import shutil
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path

from turnout import __version__, dag_sources, interpreters, settings
from turnout.control import create_run
from turnout.core.errors import UserError
from turnout.operations.admin.configuration import Sections
from turnout.operations.packages import providers
from turnout.store.db import address

_TOOLS = ("git", "ssh", "uv", "dot", "psql", "kubectl", "gcloud")


def describe(*, anonymize: bool = False) -> Sections:
    """The sections and most keys are Airflow's. With `anonymize`, the user's name and home folder are left out."""
    sections = {
        "apache_airflow": {
            "version": f"Turnout {__version__}",
            "dialect": _setting("turnout", "dialect"),
            "executor": _setting("core", "executor"),
            "sql_alchemy_conn": _or_error(_database),
            "dag_bundle_names": _or_error(lambda: ", ".join(each.name for each in dag_sources.configured())),
            "dags_folder": _setting("core", "dags_folder"),
            "plugins_folder": _setting("core", "plugins_folder"),
            "base_log_folder": _setting("logging", "base_log_folder"),
            "remote_base_log_folder": _without_login(_setting("logging", "remote_base_log_folder")),
        },
        "system_info": {
            "OS": platform.platform(),
            "architecture": platform.machine(),
            "locale": ".".join(filter(None, locale.getlocale())),
            "python_version": platform.python_version(),
            "python_location": sys.executable,
            "python_of_dags": _or_error(interpreters.default),
        },
        "tools_info": {"sqlite3": sqlite3.sqlite_version} | {name: shutil.which(name) or "" for name in _TOOLS},
        "paths_info": {
            "airflow_home": str(settings.home()),
            "config_file": str(settings.config_file()),
            "system_path": os.environ.get("PATH", ""),
            "python_path": _or_error(lambda: os.pathsep.join(interpreters.search_path(interpreters.default()))),
        },
        "providers_info": _providers(),
    }
    shown = _anonymized if anonymize else str
    return {name: {key: shown(value) for key, value in facts.items()} for name, facts in sections.items()}


def _or_error(read: Callable[[], str]) -> str:
    """People ask for this report when something is broken."""
    try:
        return read()
    except UserError as error:
        return str(error).partition("\n")[0]


def _setting(section: str, key: str) -> str:
    return _or_error(lambda: settings.text(section, key))


def _database() -> str:
    url = address.postgres_url()
    return _without_login(url) if url else f"sqlite:///{settings.home() / 'turnout.db'}"


def _without_login(url: str) -> str:
    """A password may be in the query too."""
    return re.sub(r"://.*@", "://", url).partition("?")[0] if "@" not in url.partition("?")[2] else "< hidden >"


def _providers() -> dict[str, str]:
    try:
        return {each.package_name: each.version for each in providers.installed()}
    except UserError:
        # The reason is under python_path.
        return {}


def _anonymized(text: str) -> str:
    home, user = str(Path.home()).rstrip(os.sep), create_run.user()
    text = re.sub(rf"{re.escape(home)}(?![\w.-])", "${HOME}", text) if home else text
    return re.sub(rf"(?<=/){re.escape(user)}(?![\w.-])", "${USER}", text) if user else text
