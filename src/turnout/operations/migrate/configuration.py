"""The settings that Turnout takes over from Airflow, and those that stay Airflow's own."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from turnout import settings
from turnout.core.errors import UserError
from turnout.operations import environment
from turnout.operations.migrate.installation import Installation
from turnout.setting_names import Name, is_sensitive, may_hold_secret, spellings

_OWN_DATABASE = "keeps its history in a database of its own: SQLite in its home, unless you set this there"
_OWN_ADDRESS = "serves on 127.0.0.1:8080 unless you set this in its home, so that the two can run side by side"
_OWN_BROKER = "must not share a broker with Airflow's workers. To use Celery, set one in its home"
# Copied, these would make the two programs collide. With each, what Turnout does instead, if the user must know.
_AIRFLOWS_OWN: dict[Name, str | None] = {
    ("api", "base_url"): _OWN_ADDRESS,
    ("api", "host"): _OWN_ADDRESS,
    ("api", "port"): _OWN_ADDRESS,
    ("api", "secret_key"): None,
    ("api_auth", "jwt_secret"): None,
    ("celery", "broker_url"): _OWN_BROKER,
    ("celery", "result_backend"): None,
    ("core", "dags_are_paused_at_creation"): "pauses a new DAG, or both programs would run it. Set it after the move",
    ("core", "executor"): "runs tasks on the scheduler's machine, unless you set CeleryExecutor in its home",
    ("core", "fernet_key"): None,
    ("core", "internal_api_secret_key"): None,
    ("core", "load_examples"): None,
    ("core", "simple_auth_manager_users"): None,
    ("database", "sql_alchemy_conn"): _OWN_DATABASE,
    ("logging", "base_log_folder"): "reads Airflow's logs there, and writes its own in its home",
}
# Turnout's logs have other names than Airflow's, so a remote folder can be shared. These hold if it is not a folder.
_WITHOUT_LOG_FOLDER: dict[Name, str | None] = {
    ("logging", "remote_base_log_folder"): None,
    ("logging", "remote_logging"): "uploads logs only to a folder, such as s3:// or gs://. Set one in its home",
}
_LOG_SERVICES = ("cloudwatch:", "stackdriver:", "wasb")
_LOCAL_EXECUTORS = ("LocalExecutor", "SequentialExecutor")
_HOME_VARIABLE = re.compile(r"\$AIRFLOW_HOME\b|\$\{AIRFLOW_HOME\}")
_HEADING = "# From Airflow, by `turnout migrate import`."


class NotCopied(NamedTuple):
    section: str
    key: str
    # Completes "Turnout ...".
    instead: str


def not_copied(airflow: Installation) -> list[NotCopied]:
    """Airflow's changed settings that the user may want to set anew for Turnout."""
    with without_airflows_own(airflow):
        return [
            NotCopied(*name, instead)
            for name, value in airflow.changed.items()
            if value not in _LOCAL_EXECUTORS
            if (instead := _airflows_own(airflow).get(_current(name))) and not settings.given(*_current(name))
        ]


def colliding_variables(airflow: Installation) -> list[str]:
    """The variables of this shell that are Airflow's own, and that Turnout would act on too."""
    return [name for name in airflow.variables if _is_airflows_own(airflow, _name_of(name))]


def secret_variables(airflow: Installation) -> list[str]:
    """The variables of this shell that Turnout needs too, and that are not to be written to a file."""
    secret = (name for name, value in airflow.variables.items() if _is_secret(_name_of(name), value))
    return [name for name in secret if not _is_airflows_own(airflow, _name_of(name))]


def missing(airflow: Installation) -> dict[Name, str]:
    """What Turnout needs, and has not been given yet."""
    needed = {
        ("turnout", "airflow_home"): str(airflow.home),
        ("turnout", "airflow_python"): airflow.python,
        ("turnout", "python"): airflow.python,
        ("turnout", "dialect"): str(airflow.major),
        ("turnout", "airflow_log_folder"): _folder(airflow, "logging", "base_log_folder"),
        ("core", "dags_folder"): _folder(airflow, "core", "dags_folder"),
        ("core", "plugins_folder"): _folder(airflow, "core", "plugins_folder"),
    }
    if settings.typed(airflow.setting("logging", "remote_logging")):
        needed["turnout", "airflow_remote_log_folder"] = airflow.setting("logging", "remote_base_log_folder")
    if airflow.major == 2:
        # Its default there is localhost, which is then used.
        needed["smtp", "smtp_host"] = airflow.setting("smtp", "smtp_host")
    exported = set(map(_name_of, secret_variables(airflow)))
    copied = {
        (section, key.lower()): _HOME_VARIABLE.sub(lambda _: str(airflow.home), value)
        for (section, key), value in airflow.changed.items()
        if not _is_airflows_own(airflow, (section, key)) and (section, key) not in exported
    }
    written = set(map(_current, settings.in_config_file()))
    return {
        name: os.environ.get(settings.variable(*name), value) if name[0] == "turnout" else value
        for name, value in (copied | needed).items()
        if _current(name) not in written
    }


def _folder(airflow: Installation, section: str, key: str) -> str:
    """Airflow takes a relative path from where it is started, which is most often here or its home."""
    given = airflow.setting(section, key)
    return str(settings.absolute(given if os.path.exists(given) else os.path.join(airflow.home, given)))


def write(added: Mapping[Name, str]) -> None:
    """Adds to the end of the file, so that what the user wrote stays as it is. It may hold passwords."""
    if not added:
        return
    lines, file = [_HEADING], settings.made_home() / "airflow.cfg"
    for section in sorted({section for section, _ in added}):
        values = {key: value for (part, key), value in sorted(added.items()) if part == section}
        escaped = (f"{key} = {value}".replace("%", "%%").replace("\n", "\n    ") for key, value in values.items())
        lines += [f"[{section}]", *escaped, ""]
    try:
        with open(file, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as text:
            if any(_is_secret(name, value) for name, value in added.items()):
                os.fchmod(text.fileno(), 0o600)
            text.write("\n".join(["", *lines] if text.tell() else lines))
    except OSError as error:
        raise UserError(f"{file} cannot be written: {error.strerror}.") from None
    settings.read_again()


@contextmanager
def without_airflows_own(airflow: Installation) -> Iterator[None]:
    """Unsets the variables of Airflow's, but for those that are never written to Turnout's file."""
    with environment.overridden({}):
        for name in airflow.variables.keys() - secret_variables(airflow):
            os.environ.pop(name, None)
        yield


def _is_secret(name: Name, value: str) -> bool:
    return is_sensitive(*name) or may_hold_secret(name[1], value)


def _name_of(variable: str) -> Name:
    section, _, key = variable.removeprefix("AIRFLOW__").lower().partition("__")
    return section, key


def _current(name: Name) -> Name:
    """The setting's newest name, without any _cmd or _secret."""
    section, key = name
    stem = key.removesuffix("_cmd").removesuffix("_secret")
    return spellings(section, stem if is_sensitive(section, stem) else key)[0]


def _airflows_own(airflow: Installation) -> dict[Name, str | None]:
    folder = airflow.setting("logging", "remote_base_log_folder")
    return _AIRFLOWS_OWN if folder and not folder.startswith(_LOG_SERVICES) else _AIRFLOWS_OWN | _WITHOUT_LOG_FOLDER


def _is_airflows_own(airflow: Installation, name: Name) -> bool:
    return _current(name) in _airflows_own(airflow) or _current(name)[0] == "database"
