"""Settings, by Airflow's conventions: the environment, then airflow.cfg, then the default."""

import configparser
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from turnout.core.backports import UTC
from turnout.core.errors import UserError, process_ending
from turnout.setting_names import Name, is_sensitive, spellings

T = TypeVar("T")

_OTEL = {
    "otel_on": "False",
    "otel_host": "localhost",
    "otel_port": "8889",
    "otel_ssl_active": "False",
    "otel_service": "Airflow",
    "otel_debugging_on": "False",
}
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
        "max_consecutive_failed_dag_runs_per_dag": "0",
        "check_slas": "True",
        "dags_are_paused_at_creation": "True",
        "dag_discovery_safe_mode": "True",
        "dagbag_import_timeout": "30",
        "dag_run_conf_overrides_params": "True",
        "default_task_retries": "0",
        "default_task_retry_delay": "300",
        "max_task_retry_delay": "86400",
        "default_task_execution_timeout": "",
        "killed_task_cleanup_time": "60",
        "default_pool_task_slot_count": "128",
        "default_impersonation": "",
        "default_task_weight_rule": "downstream",
        "max_map_length": "1024",
        "xcom_backend": "",
        "max_templated_field_length": "4096",
        "num_dag_runs_to_retain_rendered_fields": "30",
        "fernet_key": "",
        "hide_sensitive_var_conn_fields": "True",
        "sensitive_var_conn_names": "",
    },
    "celery": {
        "broker_url": "",
        "ssl_active": "False",
        "ssl_cacert": "",
        "ssl_cert": "",
        "ssl_key": "",
        "worker_concurrency": "16",
    },
    "database": {"sql_alchemy_conn": "", "sql_alchemy_schema": ""},
    "dag_processor": {"parsing_processes": "8", "refresh_interval": "300"},
    "logging": {
        "base_log_folder": "{home}/logs",
        "logging_level": "INFO",
        "min_length_masked_secret": "5",
        "remote_logging": "False",
        "remote_base_log_folder": "",
        "remote_log_conn_id": "",
        "delete_local_logs": "False",
        "encrypt_s3_logs": "False",
        "json_logs": "False",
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
    "metrics": {
        **_OTEL,
        "otel_prefix": "airflow",
        "otel_interval_milliseconds": "60000",
        "statsd_on": "False",
        "statsd_host": "localhost",
        "statsd_port": "8125",
        "statsd_prefix": "airflow",
        "statsd_ipv6": "False",
        "statsd_custom_client_path": "",
        "statsd_influxdb_enabled": "False",
        "statsd_datadog_enabled": "False",
        "statsd_datadog_tags": "",
        "statsd_datadog_metrics_tags": "True",
        "statsd_disabled_tags": "job_id,run_id",
        "metrics_allow_list": "",
        "metrics_block_list": "",
        "stat_name_handler": "",
        "legacy_names_on": "True",
    },
    "traces": _OTEL,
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
    "scheduler": {
        "allowed_run_id_pattern": "^[A-Za-z0-9_.~:+-]+$",
        "use_job_schedule": "True",
        "task_queued_timeout": "600",
        "num_stuck_in_queued_retries": "2",
    },
    "sensors": {"default_timeout": "604800"},
    "standard": {"venv_install_method": "auto"},
    "turnout": {
        "python": "",
        "airflow_home": "",
        "airflow_python": "",
        "airflow_log_folder": "",
        "airflow_remote_log_folder": "",
        "dialect": "3",
        "strict_branch_targets": "True",
        "import_per_task": "False",
        "beside_airflow": "False",
        "callback_timeout": "300",
        "listener_timeout": "30",
        "listener_retries": "5",
        "max_consumer_lag": "60",
        "git_timeout": "120",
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
        "max_source_bytes": str(128 * 2**20),
        "shared_libraries": "",
        "unshared_libraries": "",
        "unversioned": "",
        "max_request_bytes": str(2**20),
        "local_users": "True",
        "oidc_issuer": "",
        "oidc_client_id": "",
        "oidc_client_secret": "",
        "oidc_scopes": "openid profile email",
        "oidc_username_claims": "preferred_username, email",
        "oidc_roles_claim": "groups",
        "oidc_role_mapping": "",
        "oidc_default_role": "",
        "oidc_token_days": "30",
    },
}

_BOOLEANS = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}
# How many times a value may refer to another, since one may refer to itself.
_DEEPEST = 10
# Set in the process that asks the secrets backend for a setting.
_ASKING_BACKEND = "TURNOUT_ASKING_SECRETS_BACKEND"


class Setting(NamedTuple):
    text: str
    # In Airflow's words: "env var", "airflow.cfg", "cmd", "secret" or "default".
    source: str


def home() -> Path:
    return absolute(os.environ.get("TURNOUT_HOME") or os.environ.get("AIRFLOW_HOME") or "~/turnout")


def airflow_home() -> Path:
    """Where a team's code expects its own files: the home, unless a setting or AIRFLOW_HOME names another folder."""
    # A lookup would expand {AIRFLOW_HOME}, and so come back here.
    in_file = in_config_file().get(("turnout", "airflow_home"), "").replace("%%", "%")
    named = os.environ.get(variable("turnout", "airflow_home")) or in_file
    return absolute(named or os.environ.get("AIRFLOW_HOME") or str(home()))


def config_file() -> Path:
    """TURNOUT_HOME overrides AIRFLOW_CONFIG as well as AIRFLOW_HOME, since both may belong to a real Airflow."""
    named = None if os.environ.get("TURNOUT_HOME") else os.environ.get("AIRFLOW_CONFIG")
    return absolute(_expanded(named)) if named else home() / "airflow.cfg"


def locations() -> dict[str, str]:
    """The environment variables that give a child process this home and these settings, in any working directory."""
    if os.environ.get("TURNOUT_HOME") or airflow_home() != home():
        return {"TURNOUT_HOME": str(home())}
    return {"AIRFLOW_HOME": str(home()), "AIRFLOW_CONFIG": str(config_file())}


def export_airflow_home() -> None:
    if airflow_home() != home():
        # Without this, AIRFLOW_HOME would become the home.
        os.environ["TURNOUT_HOME"] = str(home())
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
    if setting := given(section, key):
        return setting.text
    section, key = spellings(section, key)[0]
    default = DEFAULTS.get(section, {}).get(key)
    return default.replace("{home}", str(home())) if default and "{home}" in default else default


def text(section: str, key: str) -> str:
    value = lookup(section, key)
    if value is None:
        raise UserError(f"The setting [{section}] {key} is not set.")
    return value


def integer(section: str, key: str) -> int:
    return _parsed(section, key, whole_number, "a whole number")


def number(section: str, key: str) -> float:
    return _parsed(section, key, float, "a number")


def flag(section: str, key: str) -> bool:
    return _parsed(section, key, truth, "True or False")


def truth(value: str) -> bool:
    """Only a boolean may have a comment after it, as in Airflow."""
    return _BOOLEANS[value.partition("#")[0].strip().lower()]


def whole_number(value: str) -> int:
    """Takes 16.0 too, as Airflow 3 does."""
    with suppress(ValueError):
        return int(value)
    if not float(value).is_integer():
        raise ValueError(value)
    return int(float(value))


def typed(value: str) -> object:
    """The number or boolean that the text spells, if any. It is how Airflow reads a whole section."""
    for parse in (int, float):
        with suppress(ValueError):
            return parse(value)
    return {"t": True, "true": True, "f": False, "false": False}.get(value.lower(), value)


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

    levels = logging._nameToLevel
    return _parsed("logging", "logging_level", lambda name: levels[name.upper()], "DEBUG, INFO, WARNING or ERROR")


def xcom_backend() -> str | None:
    """The path of the class, unless it is Airflow's own, which keeps values in the database."""
    named = text("core", "xcom_backend").strip()
    is_stock = named.startswith("airflow.") and named.endswith((".BaseXCom", ".XCom"))
    return None if is_stock else named or None


def in_config_file() -> dict[tuple[str, str], str]:
    picks = os.environ.get("TURNOUT_HOME") or (os.environ.get("AIRFLOW_HOME"), os.environ.get("AIRFLOW_CONFIG"))
    return _config_picked_by(picks)


def read_again() -> None:
    """For a process that has written to the file."""
    _config_picked_by.cache_clear()
    _read_config.cache_clear()


def names() -> set[Name]:
    """The sections and keys of all settings that have a default, or that airflow.cfg or the environment sets."""
    known = {(section, key) for section, values in DEFAULTS.items() for key in values}
    matches = filter(None, (re.fullmatch(r"AIRFLOW__(.+?)__(.+)", name) for name in os.environ))
    written = {(match[1].lower(), match[2].lower()) for match in matches} | in_config_file().keys()
    stems = {(section, re.sub(r"_(cmd|secret)$", "", key)) for section, key in written}
    return known | written | {name for name in stems if is_sensitive(*name)}


def as_written(section: str, key: str) -> str:
    """The key with the capitals that it has in airflow.cfg."""
    return next((each for part, each in _read_config(config_file()) if (part, each.lower()) == (section, key)), key)


def variable(section: str, key: str) -> str:
    return f"AIRFLOW__{section.replace('.', '_')}__{key}".upper()


def given(section: str, key: str) -> Setting | None:
    """What the user has set, under any name that the setting has had."""
    empty = None
    for name, suffix, source in _places(section, key):
        written = os.environ.get(variable(*name) + suffix.upper()) if source == "env var" else _in_file(name, suffix)
        if written and suffix:
            if setting := _fetched(written, name, suffix):
                return setting
        elif written is not None and not suffix and not empty:
            setting = Setting(_expanded(written), source)
            if setting.text or not is_sensitive(section, key):
                return setting
            # Templates leave secrets empty. That must not hide a command which someone has added.
            empty = setting
    return empty


def unfetched(section: str, key: str) -> str:
    """The text under exactly this name, or an empty one. For a key such as `fernet_key_cmd`, that is the command."""
    return _expanded(os.environ.get(variable(section, key), _in_file((section, key)) or ""))


@cache
def _places(section: str, key: str) -> list[tuple[Name, str, str]]:
    """Where Airflow looks, in its order: each name, the suffix of its key, and the source."""
    known = spellings(section, key)
    suffixes = ("", "_cmd", "_secret") if is_sensitive(section, key) else ("",)
    in_environment = [(name, suffix, "env var") for name in known for suffix in suffixes]
    return in_environment + [(name, suffix, "airflow.cfg") for suffix in suffixes for name in known]


def _in_file(name: Name, suffix: str = "", depth: int = 0) -> str | None:
    """In the file, %% is a percent sign and %(key)s is another key of the section. Any other % stands for itself."""
    section, key = name

    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return "%"
        other = _in_file((section, match[1].lower()), depth=depth + 1) if depth < _DEEPEST else None
        return match[0] if other is None else other

    value = in_config_file().get((section, key + suffix))
    if value and "%" in value:
        value = re.sub(r"%%|%\(([^)]+)\)s", replacement, value)
    # Files that began as a copy of Airflow's template still have this.
    return value.replace("{AIRFLOW_HOME}", str(airflow_home())) if value and "{AIRFLOW_HOME}" in value else value


def _expanded(value: str) -> str:
    """Replaces $NAME and a leading ~, also in what they stand for."""
    for _ in range(_DEEPEST):
        if value == (value := os.path.expanduser(os.path.expandvars(value))):
            break
    return value


def _fetched(written: str, name: Name, suffix: str) -> Setting | None:
    import shlex

    setting = f"[{name[0]}] {name[1]}{suffix}"
    if suffix == "_cmd":
        if not (printed := _output_of(written, f"The command of {setting}")):
            raise UserError(f"The command of {setting} printed nothing.")
        return Setting(printed, "cmd")
    if _ASKING_BACKEND in os.environ:
        return None
    # A backend is user code, so it gets a process of its own.
    modules = [*(["turnout.interpreters"] if text("turnout", "python") else []), "turnout.runner.secret_setting"]
    command = ["env", f"{_ASKING_BACKEND}=1", "PYTHONSAFEPATH=1", sys.executable, "-m", *modules, written]
    return Setting(_output_of(shlex.join(command), f"The lookup of {setting}"), "secret")


@cache
def _output_of(command: str, subject: str) -> str:
    import shlex
    import subprocess

    try:
        return subprocess.run(shlex.split(command), stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    except subprocess.CalledProcessError as error:
        raise UserError(f"{subject} {process_ending(error.returncode)}.") from None
    except (OSError, ValueError) as error:
        raise UserError(f"{subject} cannot be run: {error}.") from None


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
    return {(section, key.lower()): value for (section, key), value in _read_config(config_file()).items()}


@cache
def _read_config(file: Path) -> dict[tuple[str, str], str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(file.read_text("utf-8-sig"), file.name)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UserError(f"{file} cannot be read as UTF-8 text with [sections] and key = value lines: {error}") from None
    return {(section, key): value for section in parser.sections() for key, value in parser[section].items()}
