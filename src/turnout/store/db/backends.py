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


class Sqlite:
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
        # SQLite does not wait for a lock when it changes the journal mode, so first commands take turns here.
        folder = os.open(os.path.dirname(self.name), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # A migration may have to make a table anew, and dropping the old one must not take other rows along.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            yield
            self.configure(connection)
        finally:
            os.close(folder)


class Postgres:
    # One lock for all writers, as in SQLite, so that the same code is right on both.
    begin = f"BEGIN; SELECT pg_advisory_xact_lock({int.from_bytes(b'turnout')})"

    def __init__(self, address: str) -> None:
        try:
            url = sqlalchemy.make_url(address.strip())
        except (ArgumentError, ValueError):
            raise UserError("The URL of the database is not like postgresql://user:password@host:port/name.") from None
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        # Without these, a server that has gone without a word would be waited for until the kernel gives up.
        patience = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "15000"}
        url = url.set(drivername="postgresql+psycopg", query=patience | dict(url.query))
        try:
            self.engine = sqlalchemy.create_engine(url, paramstyle="format", client_encoding="utf8", **_OPTIONS)
        except ImportError:
            raise UserError("PostgreSQL needs its driver: pip install 'turnout[postgres]'") from None

    def configure(self, connection: Connection) -> None:
        from psycopg.types.string import StrDumperUnknown

        class WithoutNul(StrDumperUnknown):
            """PostgreSQL's text cannot hold that character, and an error message with one must still be stored."""

            def dump(self, obj: str) -> bytes:
                return obj.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="backslashreplace")

        driver: Any = connection.connection.driver_connection
        driver.adapters.register_dumper(str, WithoutNul)
        # The second keeps a frozen command from holding the lock for good.
        driver.execute(f"SET lock_timeout = '{_LOCK_WAIT_SECONDS}s'; SET idle_in_transaction_session_timeout = '60s'")

    @contextmanager
    def setting_up(self, connection: Connection) -> Iterator[None]:
        yield
