"""The connection to the database, and its transactions."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy
from sqlalchemy import Connection, Executable, Table
from sqlalchemy.dialects.sqlite import Insert, insert
from sqlalchemy.exc import DBAPIError

from turnout import settings
from turnout.core.errors import Refusal
from turnout.store import tables
from turnout.store.prepared import Prepared

_LOCK_WAIT_SECONDS = 10


class DatabaseTrouble(Refusal):
    """The database is locked, full, damaged or out of reach. Nothing was changed."""


class Database:
    """One connection, for one thread. A statement outside `transaction()` stands alone."""

    def __init__(self) -> None:
        self._in_transaction = False
        self.file = settings.made_home() / "turnout.db"
        engine = sqlalchemy.create_engine(
            sqlalchemy.URL.create("sqlite", database=str(self.file)),
            isolation_level="AUTOCOMMIT",
            poolclass=sqlalchemy.NullPool,
            connect_args={"timeout": _LOCK_WAIT_SECONDS},
        )
        with self._explained():
            self.connection: Connection = engine.connect()
            self._cursor = self.connection.connection.cursor()
            self.connection.exec_driver_sql("PRAGMA synchronous = FULL")
            if self.revision() != tables.REVISION:
                self._set_up()
            self.connection.exec_driver_sql("PRAGMA foreign_keys = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def execute(self, statement: Executable, parameters: Any = None) -> sqlalchemy.CursorResult[*tuple[Any, ...]]:
        try:
            return self.connection.execute(statement, parameters)
        except DBAPIError as error:
            raise self._trouble(error) from error

    def prepare(self, statement: Executable, columns: Iterable[str] | None = None) -> Prepared:
        return Prepared(statement, self.connection.dialect, columns)

    def execute_prepared(self, statement: Prepared, rows: Iterable[Mapping[str, Any]]) -> None:
        """Call it in a transaction."""
        self._cursor.executemany(statement.sql, [statement.bind(row) for row in rows])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside still holds at the commit.

        Inside another, it is simply part of that one.
        """
        if self._in_transaction:
            yield
            return
        with self._explained():
            self._cursor.execute("BEGIN IMMEDIATE")
            try:
                self._in_transaction = True
                yield
                self._cursor.execute("COMMIT")
            except BaseException:
                self.connection.connection.rollback()
                raise
            finally:
                self._in_transaction = False

    def revision(self) -> str | None:
        if not self.connection.dialect.has_table(self.connection, tables.VERSION_TABLE):
            return None
        return str(self.connection.scalar(sqlalchemy.select(_version_table().c.version_num)))

    def _set_up(self) -> None:
        # SQLite does not wait for a lock when it changes the journal mode, so first commands take turns here.
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self.connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.transaction():
                self._migrate_from(self.revision())
        finally:
            os.close(folder)

    def _migrate_from(self, revision: str | None) -> None:
        if revision is None:
            # The migrations would give the same, as a test shows, but loading Alembic takes longer than a small run.
            tables.metadata.create_all(self.connection, checkfirst=False)
            _version_table().create(self.connection)
            self.execute(_version_table().insert(), {"version_num": tables.REVISION})
        elif revision > tables.REVISION:
            raise Refusal(
                f"{self.file} was written by a newer Turnout: its format is {revision}, and this one reads up to "
                f"{tables.REVISION}. Upgrade Turnout."
            )
        elif revision < tables.REVISION:
            from turnout.store import migrations

            migrations.upgrade(self.connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            raise self._trouble(error) from error

    def _trouble(self, error: Exception) -> DatabaseTrouble:
        return DatabaseTrouble(f"The database {self.file} cannot be used: {getattr(error, 'orig', error)}.")


def _version_table() -> Table:
    """As Alembic would make it."""
    column = sqlalchemy.Column("version_num", sqlalchemy.String(32), primary_key=True)
    return Table(tables.VERSION_TABLE, sqlalchemy.MetaData(), column)


def upsert(table: Table, *, keeping: tuple[str, ...] = ()) -> Insert:
    """Inserts a row, or overwrites the one with its primary key, except for the columns in `keeping`."""
    statement = insert(table)
    updated = [column.name for column in table.c if not column.primary_key and column.name not in keeping]
    return statement.on_conflict_do_update(
        index_elements=table.primary_key, set_={name: statement.excluded[name] for name in updated}
    )
