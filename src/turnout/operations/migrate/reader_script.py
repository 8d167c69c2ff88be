"""A script for Airflow's own interpreter, which has its settings' defaults and its database's driver.

It writes one line of JSON about the installation, and then answers queries. It imports nothing of Turnout, and runs
on Python 3.7, as Airflow 2.5 does.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from datetime import datetime, timezone
from typing import Any

# A line of rows ends once it is about this long.
_LINE_CHARACTERS = 2**20
_ROWS_AT_ONCE = 200
# These are wanted even at their defaults, and with any _cmd or _secret resolved.
_RESOLVED = (
    "core.dags_folder",
    "core.plugins_folder",
    "core.fernet_key",
    "core.simple_auth_manager_users",
    "core.simple_auth_manager_passwords_file",
    "core.auth_manager",
    "database.sql_alchemy_conn",
    "database.sql_alchemy_schema",
    "logging.base_log_folder",
    "logging.remote_logging",
    "logging.remote_base_log_folder",
    "smtp.smtp_host",
)
_READ_ONLY = {
    "sqlite": ["PRAGMA query_only = ON"],
    # Only for one transaction, since a pooler may lend the session to Airflow next.
    "postgresql": ["SET TRANSACTION READ ONLY"],
    "mysql": ["SET SESSION sql_mode = 'ANSI_QUOTES', time_zone = '+00:00'", "START TRANSACTION READ ONLY"],
}


class Configuration:
    """Importing Airflow writes the files that its home lacks, so its home is a folder of links to the real one."""

    def __init__(self, home: str) -> None:
        self._home, self._links = home, os.environ["AIRFLOW_HOME"]
        self._conf = importlib.import_module("airflow.configuration").conf
        os.environ["AIRFLOW_HOME"] = home
        self.version = importlib.import_module("airflow.version").version

    def get(self, section: str, key: str) -> str:
        return self._in_real_home(self._conf.get(section, key, fallback=""))

    def changed(self) -> list[tuple[str, str, str]]:
        conf = self._conf
        has_providers = hasattr(conf, "load_providers_configuration")
        if has_providers:
            importlib.import_module("airflow.providers_manager").ProvidersManager().initialize_providers_configuration()
        defaults = conf.get_default_value if has_providers else conf.airflow_defaults.get
        given = conf.as_dict(display_source=True, display_sensitive=True, include_cmds=False, include_secret=False)
        return [
            (section, key, self._in_real_home(value))
            for section, values in given.items()
            for key, (value, source) in values.items()
            if source in ("airflow.cfg", "env var")
            and self._in_real_home(value).split() != self._in_real_home(defaults(section, key, fallback=None)).split()
        ]

    def connect_args(self) -> dict[str, Any]:
        if not self.get("database", "sql_alchemy_connect_args"):
            return {}
        sys.path.append(os.path.join(self._home, "config"))
        return dict(self._conf.getimport("database", "sql_alchemy_connect_args"))

    def _in_real_home(self, value: object) -> str:
        return "" if value is None else str(value).replace(self._links, self._home).strip()


class Database:
    def __init__(self, configuration: Configuration) -> None:
        self._sqlalchemy = sqlalchemy = importlib.import_module("sqlalchemy")
        url = sqlalchemy.engine.make_url(configuration.get("database", "sql_alchemy_conn"))
        self.kind = url.get_backend_name().replace("mariadb", "mysql")
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._schema = configuration.get("database", "sql_alchemy_schema") if self.kind == "postgresql" else ""
        options = {"creator": lambda: _open_sqlite(url.database)} if self.kind == "sqlite" else {}
        engine = sqlalchemy.create_engine(
            url, connect_args=configuration.connect_args(), poolclass=sqlalchemy.pool.NullPool, **options
        )
        self.connection = engine.connect()

    def begin(self) -> Any:
        transaction = self.connection.begin()
        for statement in _READ_ONLY.get(self.kind, ()):
            self.connection.exec_driver_sql(statement)
        if self._schema:
            query = "SELECT set_config('search_path', quote_ident(:name) || ', public', true)"
            self.connection.execute(self._sqlalchemy.text(query), {"name": self._schema})
        return transaction

    def columns(self) -> dict[str, list[str]]:
        listed = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema"
        query = {
            "sqlite": "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'",
            "postgresql": f"{listed} = ANY(current_schemas(false))",
            "mysql": f"{listed} = DATABASE()",
        }
        found: dict[str, list[str]] = {}
        with self.begin():
            for table, column in self.connection.exec_driver_sql(query[self.kind]) if self.kind in query else ():
                found.setdefault(table, []).append(column)
        return found

    def answer(self, query: str, values: dict[str, Any]) -> None:
        sqlalchemy = self._sqlalchemy
        lists = [sqlalchemy.bindparam(name, expanding=True) for name in values if isinstance(values[name], list)]
        with self.begin():
            statement = sqlalchemy.text(query).bindparams(*lists).execution_options(stream_results=True)
            result = self.connection.execute(statement, values)
            times = [place for place, name in enumerate(result.keys()) if name.endswith("_at")]
            rows = [list(row) for row in result.fetchmany(1)]
            while rows:
                for row in rows:
                    for place in times:
                        row[place] = row[place] and _timestamp(row[place])
                fitting = _LINE_CHARACTERS * len(rows) // _send({"rows": rows})
                rows = [list(row) for row in result.fetchmany(max(1, min(_ROWS_AT_ONCE, 4 * len(rows), fitting)))]
        _send({})


def _open_sqlite(path: str) -> Any:
    import sqlite3
    from urllib.parse import quote

    # In WAL mode, a connection that is opened as read-only leaves behind the two files that it has had to make.
    # One that may write removes them, but would also move what is already in them to the database.
    mode = "ro" if os.path.exists(f"{path}-wal") else "rw"
    connection = sqlite3.connect(f"file:{quote(path)}?mode={mode}", uri=True, timeout=60)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _timestamp(value: datetime | str) -> float:
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()


def _plain(value: object) -> str:
    return bytes(value).decode("latin-1") if isinstance(value, (bytes, bytearray, memoryview)) else str(value)


def _send(message: dict[str, Any]) -> int:
    line = json.dumps(message, default=_plain)
    print(line, file=_answers, flush=True)
    return len(line)


def main(home: str) -> None:
    doing = "its settings cannot be read"
    try:
        configuration = Configuration(home)
        resolved = {name: configuration.get(*name.split(".")) for name in _RESOLVED}
        about = {"version": configuration.version, "resolved": resolved, "changed": configuration.changed()}
        doing = "its database cannot be read"
        database = Database(configuration)
        _send({"about": {**about, "kind": database.kind, "name": database.name, "columns": database.columns()}})
        for line in sys.stdin:
            database.answer(*json.loads(line))
        database.connection.close()
    except Exception as error:
        # The driver's own error is without the query and its values.
        cause = getattr(error, "orig", error)
        _send({"error": f"{doing}: {type(cause).__name__}: {str(cause).strip()}"})


if __name__ == "__main__":
    # Airflow and its plugins may print.
    _answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    main(sys.argv[1])
