"""What differs between SQLite and PostgreSQL."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy
from sqlalchemy import Connection
from sqlalchemy.exc import ArgumentError

from turnout import settings
from turnout.core.errors import UserError

_LOCK_WAIT_SECONDS = 10
_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "poolclass": sqlalchemy.NullPool}


class SqliteBackend:
    begin = "BEGIN IMMEDIATE"

    def __init__(self) -> None:
        self.name = str(settings.made_home() / "turnout.db")
        url = sqlalchemy.URL.create("sqlite", database=self.name)
        self.engine = sqlalchemy.create_engine(url, connect_args={"timeout": _LOCK_WAIT_SECONDS}, **_OPTIONS)

    def configure(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA synchronous = FULL")
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")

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

    def __init__(self, address: str) -> None:
        try:
            url = sqlalchemy.make_url(address.strip())
        except (ArgumentError, ValueError):
            raise UserError("The URL of the database is not like postgresql://user:password@host:port/name.") from None
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        # Without these, a server that vanishes is waited for until the kernel's own timeout.
        timeouts = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "15000"}
        url = url.set(drivername="postgresql+psycopg", query=timeouts | dict(url.query))
        try:
            self.engine = sqlalchemy.create_engine(url, paramstyle="format", client_encoding="utf8", **_OPTIONS)
        except ImportError:
            raise UserError("PostgreSQL needs its driver: pip install 'turnout[postgres]'") from None

    def configure(self, connection: Connection) -> None:
        from psycopg.types.string import StrDumperUnknown

        class WithoutNul(StrDumperUnknown):
            """Replaces NUL, which PostgreSQL's text cannot hold but an error message may contain."""

            def dump(self, obj: str) -> bytes:
                return obj.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="backslashreplace")

        driver: Any = connection.connection.driver_connection
        driver.adapters.register_dumper(str, WithoutNul)
        # The second timeout keeps a frozen process from holding the write lock forever.
        driver.execute(f"SET lock_timeout = '{_LOCK_WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '60s'")

    @contextmanager
    def setting_up(self, connection: Connection) -> Iterator[None]:
        yield
