"""Settings, by Airflow's conventions: AIRFLOW__SECTION__KEY, then airflow.cfg, then the default."""

import configparser
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import TypeVar

from turnout.core.errors import UserError, process_ending

T = TypeVar("T")

DEFAULTS: dict[str, dict[str, str]] = {
    "api": {
        "base_url": "http://localhost:8080",
        "host": "127.0.0.1",
        "port": "8080",
        "maximum_page_limit": "100",
        "fallback_page_limit": "50",
    },
    "api_auth": {"jwt_secret": "", "jwt_expiration_time": "86400"},
    "core": {
        "dags_folder": "{home}/dags",
        "plugins_folder": "{home}/plugins",
        "default_timezone": "utc",
        "executor": "LocalExecutor",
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
        "fernet_key": "",
        "hide_sensitive_var_conn_fields": "True",
        "sensitive_var_conn_names": "",
    },
    "celery": {"broker_url": "", "ssl_active": "False", "worker_concurrency": "16"},
    "database": {"sql_alchemy_conn": ""},
    "dag_processor": {"parsing_processes": "8", "refresh_interval": "300"},
    "logging": {
        "base_log_folder": "{home}/logs",
        "logging_level": "INFO",
        "min_length_masked_secret": "5",
        "remote_logging": "False",
        "remote_base_log_folder": "",
    },
    "email": {
        "email_backend": "airflow.utils.email.send_email_smtp",
        "email_conn_id": "smtp_default",
        "default_email_on_retry": "True",
        "default_email_on_failure": "True",
        "from_email": "",
        "subject_template": "",
        "html_content_template": "",
        "ssl_context": "default",
    },
    "secrets": {"backend": "", "backend_kwargs": ""},
    "smtp": {
        "smtp_host": "",
        "smtp_port": "25",
        "smtp_starttls": "True",
        "smtp_ssl": "False",
        "smtp_user": "",
        "smtp_password": "",
        "smtp_mail_from": "airflow@example.com",
        "smtp_timeout": "30",
        "smtp_retry_limit": "5",
    },
    "operators": {"default_owner": "airflow", "default_queue": "default", "default_deferrable": "False"},
    "scheduler": {"allowed_run_id_pattern": "^[A-Za-z0-9_.~:+-]+$", "use_job_schedule": "True"},
    "sensors": {"default_timeout": "604800"},
    "standard": {"venv_install_method": "auto"},
    "turnout": {
        "dialect": "3",
        "strict_branch_targets": "True",
        "import_per_task": "False",
        "beside_airflow": "False",
        "callback_timeout": "300",
        "max_backfill_runs": "10000",
        "max_hosts": "16",
        "scheduler_lease": "10",
        "worker_lease": "25",
        "max_shipped_log_bytes": str(16 * 2**20),
        "max_tasks_per_dag": "200000",
        "max_xcom_bytes": str(64 * 2**20),
        "max_log_bytes": str(2**30),
        "query_timeout": "30",
        "max_query_rows": "200000",
        "max_request_bytes": str(2**20),
    },
}

# These may be given as KEY_cmd: a command that prints the value.
SENSITIVE = {
    ("api_auth", "jwt_secret"),
    ("celery", "broker_url"),
    ("celery", "result_backend"),
    ("core", "fernet_key"),
    ("database", "sql_alchemy_conn"),
    ("secrets", "backend_kwargs"),
    ("smtp", "smtp_password"),
}

# The names that these settings have in Airflow 2.
_OLD_NAMES = {
    ("api", "base_url"): ("webserver", "base_url"),
    ("api", "port"): ("webserver", "web_server_port"),
    ("dag_processor", "parsing_processes"): ("scheduler", "parsing_processes"),
    ("dag_processor", "refresh_interval"): ("scheduler", "dag_dir_list_interval"),
}
_NEW_NAMES = {old: new for new, old in _OLD_NAMES.items()}

_BOOLEANS = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}


def home() -> Path:
    return absolute(os.environ.get("TURNOUT_HOME") or os.environ.get("AIRFLOW_HOME") or "~/turnout")


def airflow_home() -> Path:
    """Where a team's code expects its own files: the home, unless AIRFLOW_HOME names another folder."""
    return absolute(os.environ.get("AIRFLOW_HOME") or str(home()))


def config_file() -> Path:
    """TURNOUT_HOME overrides AIRFLOW_CONFIG as well as AIRFLOW_HOME, since both may belong to a real Airflow."""
    named = None if os.environ.get("TURNOUT_HOME") else os.environ.get("AIRFLOW_CONFIG")
    return absolute(os.path.expandvars(named)) if named else home() / "airflow.cfg"


def locations() -> dict[str, str]:
    """The environment variables that give a child process this home and these settings, in any working directory."""
    if os.environ.get("TURNOUT_HOME"):
        return {"TURNOUT_HOME": str(home())}
    return {"AIRFLOW_HOME": str(home()), "AIRFLOW_CONFIG": str(config_file())}


def export_airflow_home() -> None:
    os.environ["AIRFLOW_HOME"] = str(airflow_home())


def made_home() -> Path:
    try:
        home().mkdir(parents=True, exist_ok=True)
        if os.environ.get("AIRFLOW__CORE__DAGS_FOLDER") is None and not config_file().exists():
            (home() / "dags").mkdir(exist_ok=True)
    except OSError as error:
        raise UserError(f"The home {home()} cannot be made: {error.strerror}. Set TURNOUT_HOME.") from None
    return home()


def lookup(section: str, key: str) -> str | None:
    """The setting's text, or None if it is not set and has no default."""
    section, key = _NEW_NAMES.get((section, key), (section, key))
    value = given(section, key)
    if value is None and (old_name := _OLD_NAMES.get((section, key))):
        value = given(*old_name)
    if not value and (section, key) in SENSITIVE:
        value = _given_indirectly(section, key) or value
    if value is None and (value := DEFAULTS.get(section, {}).get(key)) and "{home}" in value:
        return value.replace("{home}", str(home()))
    return value


def text(section: str, key: str) -> str:
    value = lookup(section, key)
    if value is None:
        raise UserError(f"The setting [{section}] {key} is not set.")
    return value


def integer(section: str, key: str) -> int:
    return _parsed(section, key, int, "a whole number")


def number(section: str, key: str) -> float:
    return _parsed(section, key, float, "a number")


def flag(section: str, key: str) -> bool:
    return _parsed(section, key, truth, "True or False")


def truth(value: str) -> bool:
    return _BOOLEANS[value.strip().lower()]


def path(section: str, key: str) -> Path:
    return absolute(text(section, key))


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


def in_config_file() -> dict[tuple[str, str], str]:
    picks = os.environ.get("TURNOUT_HOME") or (os.environ.get("AIRFLOW_HOME"), os.environ.get("AIRFLOW_CONFIG"))
    return _config_picked_by(picks)


def names() -> set[tuple[str, str]]:
    """The sections and keys of all settings that have a default, or that airflow.cfg or the environment sets."""
    known = {(section, key) for section, values in DEFAULTS.items() for key in values}
    matches = filter(None, (re.fullmatch(r"AIRFLOW__(.+?)__(.+)", name) for name in os.environ))
    return known | {(match[1].lower(), match[2].lower()) for match in matches} | in_config_file().keys()


def variable(section: str, key: str) -> str:
    return f"AIRFLOW__{section.replace('.', '_')}__{key}".upper()


def given(section: str, key: str) -> str | None:
    """As in Airflow, $NAME stands for an environment variable, and the file writes a percent sign as two."""
    value = os.environ.get(variable(section, key))
    if value is None and (value := in_config_file().get((section, key))):
        value = value.replace("%%", "%")
        # Files that began as a copy of Airflow's template still have this.
        if "{AIRFLOW_HOME}" in value:
            value = value.replace("{AIRFLOW_HOME}", str(airflow_home()))
    # A command is left to expand its own variables, with its own quoting.
    return os.path.expandvars(value) if value and not key.endswith("_cmd") else value


def _given_indirectly(section: str, key: str) -> str | None:
    if command := given(section, f"{key}_cmd"):
        return _output_of(command, f"[{section}] {key}_cmd")
    if given(section, f"{key}_secret"):
        raise UserError(
            f"[{section}] {key}_secret is set, but settings are not read from a secrets backend. Use {key}_cmd."
        )
    return None


@cache
def _output_of(command: str, setting: str) -> str:
    import shlex
    import subprocess

    try:
        return subprocess.run(shlex.split(command), stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    except subprocess.CalledProcessError as error:
        raise UserError(f"The command of {setting} {process_ending(error.returncode)}.") from None
    except (OSError, ValueError) as error:
        raise UserError(f"The command of {setting} cannot be run: {error}.") from None


def _parsed(section: str, key: str, parse: Callable[[str], T], expected: str) -> T:
    value = text(section, key)
    try:
        return parse(value)
    except (KeyError, ValueError):
        raise UserError(f"The setting [{section}] {key} is {value!r}, but must be {expected}.") from None


def absolute(location: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(location)))


@cache
def _config_picked_by(_variables: object) -> dict[tuple[str, str], str]:
    return _read_config(config_file())


@cache
def _read_config(file: Path) -> dict[tuple[str, str], str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UserError(f"{file} cannot be read as UTF-8 text with [sections] and key = value lines: {error}") from None
    return {(section, key): value for section in parser.sections() for key, value in parser[section].items()}
