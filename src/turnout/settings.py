"""Settings, by Airflow's conventions: AIRFLOW__SECTION__KEY, then airflow.cfg in the home, then the default."""

import configparser
import os
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import TypeVar

from turnout.core.errors import Refusal

T = TypeVar("T")

DEFAULTS: dict[str, dict[str, str]] = {
    "core": {
        "dags_folder": "{home}/dags",
        "plugins_folder": "{home}/plugins",
        "default_timezone": "utc",
        "parallelism": "32",
        "max_active_tasks_per_dag": "16",
        "max_active_runs_per_dag": "16",
        "dags_are_paused_at_creation": "True",
        "dag_discovery_safe_mode": "True",
        "dagbag_import_timeout": "30",
        "dag_run_conf_overrides_params": "True",
        "default_task_retries": "0",
        "default_task_retry_delay": "300",
        "max_task_retry_delay": "86400",
        "default_task_execution_timeout": "",
        "killed_task_cleanup_time": "10",
        "default_pool_task_slot_count": "128",
        "default_task_weight_rule": "downstream",
        "max_map_length": "1024",
    },
    "dag_processor": {"parsing_processes": "8", "refresh_interval": "300"},
    "logging": {"base_log_folder": "{home}/logs", "logging_level": "INFO"},
    "operators": {"default_owner": "airflow", "default_queue": "default", "default_deferrable": "False"},
    "scheduler": {"allowed_run_id_pattern": "^[A-Za-z0-9_.~:+-]+$"},
    "sensors": {"default_timeout": "604800"},
    "standard": {"venv_install_method": "auto"},
    "turnout": {
        "dialect": "3",
        "strict_branch_targets": "True",
        "import_per_task": "False",
        "callback_timeout": "300",
        "orphan_timeout": "86400",
        "max_hosts": "16",
        "max_tasks_per_dag": "200000",
        "max_xcom_bytes": str(64 * 2**20),
        "max_log_bytes": str(2**30),
    },
}

_BOOLEANS = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}


def home() -> Path:
    return _absolute(os.environ.get("TURNOUT_HOME") or os.environ.get("AIRFLOW_HOME") or "~/turnout")


def made_home() -> Path:
    try:
        home().mkdir(parents=True, exist_ok=True)
        if os.environ.get("AIRFLOW__CORE__DAGS_FOLDER") is None and not (home() / "airflow.cfg").exists():
            (home() / "dags").mkdir(exist_ok=True)
    except OSError as error:
        raise Refusal(f"The home {home()} cannot be made: {error.strerror}. Set TURNOUT_HOME.") from None
    return home()


def lookup(section: str, key: str) -> str | None:
    """The setting's text, or None if it is not set and has no default."""
    value = os.environ.get(f"AIRFLOW__{section.replace('.', '_')}__{key}".upper())
    if value is not None:
        return value
    value = _config_file(os.environ.get("TURNOUT_HOME"), os.environ.get("AIRFLOW_HOME")).get((section, key))
    if value is None and (value := DEFAULTS.get(section, {}).get(key)) and "{home}" in value:
        return value.replace("{home}", str(home()))
    return value


def text(section: str, key: str) -> str:
    value = lookup(section, key)
    if value is None:
        raise Refusal(f"The setting [{section}] {key} is not set.")
    return value


def integer(section: str, key: str) -> int:
    return _parsed(section, key, int, "a whole number")


def number(section: str, key: str) -> float:
    return _parsed(section, key, float, "a number")


def flag(section: str, key: str) -> bool:
    return _parsed(section, key, lambda value: _BOOLEANS[value.strip().lower()], "True or False")


def path(section: str, key: str) -> Path:
    return _absolute(os.path.expandvars(text(section, key)))


def timezone() -> tzinfo:
    import zoneinfo

    def zone(name: str) -> tzinfo:
        system = datetime.now().astimezone().tzinfo or UTC
        return {"utc": UTC, "system": system}.get(name.lower()) or zoneinfo.ZoneInfo(name)

    return _parsed("core", "default_timezone", zone, "utc, system, or a zone such as Europe/Paris")


def log_level() -> int:
    import logging

    levels = logging.getLevelNamesMapping()
    return _parsed("logging", "logging_level", lambda name: levels[name.upper()], "DEBUG, INFO, WARNING or ERROR")


def _parsed(section: str, key: str, parse: Callable[[str], T], expected: str) -> T:
    value = text(section, key)
    try:
        return parse(value)
    except (KeyError, ValueError):
        raise Refusal(f"The setting [{section}] {key} is {value!r}, but must be {expected}.") from None


def _absolute(location: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(location)))


@cache
def _config_file(*_what_picks_the_home: str | None) -> dict[tuple[str, str], str]:
    file = home() / "airflow.cfg"
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise Refusal(f"{file} cannot be read as UTF-8 text with [sections] and key = value lines: {error}") from None
    return {(section, key): value for section in parser.sections() for key, value in parser[section].items()}
