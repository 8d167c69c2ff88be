"""What differs between SQLite and PostgreSQL."""

import fcntl
import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import sqlalchemy
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import ArgumentError

from turnout import settings
from turnout.core.errors import UserError
from turnout.store import tables
from turnout.store.db import address, pooling

_LOCK_WAIT_SECONDS = 10
_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "poolclass": sqlalchemy.NullPool}
# One statement may have 32,766 parameters in SQLite, and 65,535 in PostgreSQL. More are written into its text.
_MOST_PARAMETERS = 32_766
# The first release with RETURNING.
_OLDEST_SQLITE = (3, 35)

# What our code relies on, whatever the defaults of the server, the database or the login.
_POSTGRES_SESSION = {
    "lock_timeout": f"{_LOCK_WAIT_SECONDS}s",
    # It keeps a frozen process from holding the write lock forever.
    "idle_in_transaction_session_timeout": "60s",
    # At a stricter level, a transaction would see the tables as they were before it got the write lock.
    "default_transaction_isolation": "read committed",
    # Times are floats, and must come back with all their digits.
    "extra_float_digits": "3",
    "DateStyle": "ISO",
    # Compiling a query takes longer than any of ours runs.
    "jit": "off",
}
_POSTGRES_URL_DEFAULTS = {
    # Of several hosts, or after a failover, only the primary will do.
    "target_session_attrs": "read-write",
    # Without these, a server that vanishes is waited for until the kernel's own timeout.
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "tcp_user_timeout": "15000",
}
# The databases whose pooler this process has found to be in session mode.
_checked_poolers: set[str] = set()


class SqliteBackend:
    begin = "BEGIN IMMEDIATE"

    def __init__(self) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise UserError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and Turnout needs 3.35 or later. Use a Python with "
                "a newer one, such as uv's or conda's, or set [database] sql_alchemy_conn to PostgreSQL."
            )
        self.name = str(settings.made_home() / "turnout.db")
        url = sqlalchemy.URL.create("sqlite", database=self.name)
        self.engine = sqlalchemy.create_engine(url, connect_args={"timeout": _LOCK_WAIT_SECONDS}, **_OPTIONS)
        _adapt_statements(self.engine, _sqlite_text)

    def configure(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA synchronous = FULL")
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")
        driver = connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)

        def stored_bytes(table: str, column: str, rowid: int) -> int:
            # length() reads the whole value into memory, and octet_length() needs SQLite 3.43.
            with driver.blobopen(table, column, rowid, readonly=True) as value:
                return len(value)

        driver.create_function("stored_bytes", 3, stored_bytes)

    @contextmanager
    def setting_up(self, connection: Connection) -> Iterator[None]:
        # SQLite does not wait for its lock to change the journal mode, so processes take turns by a file lock.
        folder = os.open(os.path.dirname(self.name), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # A migration may recreate a table, and dropping the old one must not cascade to other tables.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            yield
            self.configure(connection)
        finally:
            os.close(folder)


class PostgresBackend:
    # One lock for all writers, as in SQLite, so that the same code is right on both.
    begin = f"BEGIN; SELECT pg_advisory_xact_lock({int.from_bytes(b'turnout')})"

    def __init__(self, given: str) -> None:
        try:
            url = sqlalchemy.make_url(address.with_hosts_in_query(given.strip()))
        except (ArgumentError, ValueError):
            raise UserError("The URL of the database is not like postgresql://user:password@host:port/name.") from None
        hosts = {key: value for key, value in url.query.items() if key in ("host", "port")}
        self.name = unquote(url.set(drivername="postgresql", query=hosts).render_as_string(hide_password=True))
        url = url.set(drivername="postgresql+psycopg", query=_POSTGRES_URL_DEFAULTS | dict(url.query))
        try:
            self.engine = sqlalchemy.create_engine(
                url, paramstyle="format", client_encoding="utf8", use_native_hstore=False, **_OPTIONS
            )
        except ImportError:
            raise UserError("PostgreSQL needs its driver: pip install 'turnout[postgres]'") from None
        except ArgumentError as error:
            raise UserError(f"The URL of the database cannot be used: {error}.") from None
        _adapt_statements(self.engine, _postgres_text)

    def configure(self, connection: Connection) -> None:
        from psycopg.types.string import StrDumperUnknown

        class WithoutNul(StrDumperUnknown):
            """Replaces NUL, which PostgreSQL's text cannot hold but an error message may contain."""

            def dump(self, obj: str) -> bytes:
                return obj.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="backslashreplace")

        driver: Any = connection.connection.driver_connection
        driver.adapters.register_dumper(str, WithoutNul)
        # This comes first, since a shared session would keep our settings for other clients.
        self._refuse_shared_sessions(driver)
        session = _POSTGRES_SESSION | ({"idle_session_timeout": "0"} if driver.info.server_version >= 14_00_00 else {})
        driver.execute("; ".join(f"SET {name} = '{value}'" for name, value in session.items()))
        if schema := settings.text("database", "sql_alchemy_schema").strip():
            self._use_schema(driver, schema)

    @contextmanager
    def setting_up(self, connection: Connection) -> Iterator[None]:
        yield

    def _refuse_shared_sessions(self, driver: Any) -> None:
        if self.name in _checked_poolers or not pooling.is_pooled(driver):
            return
        dialect = self.engine.dialect
        arguments, options = dialect.create_connect_args(self.engine.url)
        if pooling.shares_sessions(driver, lambda: dialect.connect(*arguments, **options)):
            raise UserError(
                f"{self.name} is behind a pooler in transaction mode, such as PgBouncer with pool_mode = transaction. "
                "Turnout needs sessions of its own, for LISTEN and its leases. Connect to PostgreSQL directly, or set "
                "pool_mode = session for this database or user."
            )
        _checked_poolers.add(self.name)

    def _use_schema(self, driver: Any, schema: str) -> None:
        query = """
            SELECT quote_ident(nspname), to_regclass(quote_ident(nspname) || '.' || %(table)s), to_regclass(%(table)s)
            FROM pg_namespace WHERE nspname = %(schema)s
        """
        found = driver.execute(query, {"schema": schema, "table": tables.VERSION_TABLE}).fetchone()
        if not found:
            raise UserError(f"[database] sql_alchemy_schema is {schema!r}, but {self.name} has no such schema.")
        quoted, in_schema, in_search_path = found
        if in_search_path and not in_schema:
            # Earlier releases ignored the setting, and their history must not vanish.
            warnings.warn(
                f"[database] sql_alchemy_schema is {schema!r}, but {self.name} has Turnout's tables in another schema, "
                "so those are used. Move them with ALTER TABLE ... SET SCHEMA, or unset it.",
                stacklevel=1,
            )
        else:
            driver.execute("SELECT set_config('search_path', %s, false)", [quoted])


def _adapt_statements(engine: Engine, as_text: Callable[[Any, str, Sequence[Any]], str]) -> None:
    """Allows any number of parameters, and applies the execution option `rewrite` to the SQL."""

    @sqlalchemy.event.listens_for(engine, "do_execute")
    def execute(cursor: Any, statement: str, parameters: Sequence[Any], context: Any) -> bool:
        if rewrite := context and context.execution_options.get("rewrite"):
            statement, parameters = rewrite(statement, parameters)
        if is_long := len(parameters) > _MOST_PARAMETERS:
            cursor.execute(as_text(cursor.connection, statement, parameters))
        elif rewrite:
            cursor.execute(statement, parameters)
        return is_long or bool(rewrite)


def _sqlite_text(driver: sqlite3.Connection, statement: str, parameters: Sequence[Any]) -> str:
    literals = [driver.execute("SELECT quote(?)", [each]).fetchone()[0] for each in parameters]
    return "".join(part + literal for part, literal in zip(statement.split("?"), [*literals, ""], strict=True))


def _postgres_text(driver: Any, statement: str, parameters: Sequence[Any]) -> str:
    from psycopg import ClientCursor

    return ClientCursor(driver).mogrify(statement, parameters)
