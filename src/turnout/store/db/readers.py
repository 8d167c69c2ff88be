"""Runs SQL that DAG code wrote: read-only, and within limits on time and size."""

import math
import re
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from turnout import settings
from turnout.core.errors import UserError
from turnout.store import tables
from turnout.store.db.database import Database

# The whole result is held in memory. A cell counts as its text plus the overhead of a Python object.
_MOST_BYTES, _BYTES_PER_CELL = 2**29, 64


class OverLimit(UserError):
    """The statement is valid, but takes too long or returns too much."""


class NoSuchTable(UserError):
    """The statement names a table that is neither ours nor one of the views."""


class Rows(NamedTuple):
    columns: tuple[str, ...]
    rows: list[Sequence[Any]]


class SqlReader(ABC):
    """Runs queries, and writes the pieces of SQL that differ between SQLite and PostgreSQL."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._seconds = settings.number("turnout", "query_timeout")
        self._most_rows = settings.integer("turnout", "max_query_rows")

    @staticmethod
    def of(db: Database) -> "SqlReader":
        return _PostgresReader(db) if db.is_shared else _SqliteReader(db)

    def fetch(self, query: str) -> Rows:
        rows: list[Sequence[Any]] = []
        size = 0
        with self._executed(query) as cursor:
            for row in self._rows(cursor):
                rows.append(self._converted(row))
                size += _BYTES_PER_CELL * len(row) + sum(len(cell) for cell in row if isinstance(cell, str))
                if len(rows) > self._most_rows:
                    raise OverLimit(
                        f"The statement reaches more than {self._most_rows:,} rows. "
                        "Narrow it, do it in parts, or raise [turnout] max_query_rows."
                    )
                if size > _MOST_BYTES:
                    raise OverLimit(f"The result is over {_MOST_BYTES // 2**20} MiB. Ask for fewer rows or columns.")
            return Rows(tuple(column[0] for column in cursor.description), rows)

    def literal(self, value: object) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(self.literal, value)) or 'NULL'})"
        if isinstance(value, datetime) and value.utcoffset() is None:
            value = value.replace(tzinfo=UTC)
        return self._literal(value)

    def values(self, rows: Iterable[Iterable[object]]) -> str:
        """Writes the rows as a table, whose columns are `column1` and so on."""
        return f"(VALUES {', '.join(self.literal(tuple(row)) for row in rows)})"

    def _too_slow(self) -> OverLimit:
        return OverLimit(f"The query took over {self._seconds:g} s. Narrow it, or raise [turnout] query_timeout.")

    def _rows(self, cursor: Any) -> Iterator[Sequence[Any]]:
        yield from cursor

    def _converted(self, row: Sequence[Any]) -> Sequence[Any]:
        return row

    @abstractmethod
    def _executed(self, query: str) -> Any:
        """A context manager that gives a cursor, and turns the driver's errors into ours."""

    @abstractmethod
    def _literal(self, value: object) -> str: ...

    @abstractmethod
    def like(self, query: str) -> dict[str, str]:
        """The query's columns, each with a template that gives a literal the column's type."""

    @abstractmethod
    def timestamp(self, seconds: str) -> str: ...

    @abstractmethod
    def json_text(self, column: str, *path: str | int) -> str: ...

    @abstractmethod
    def json_items(self, column: str, key: str) -> str:
        """Writes a table of the items of a JSON array, in the column `value`."""


class _SqliteReader(SqlReader):
    """As in Airflow's SQLite, a time is text in UTC. It is given back as a datetime, as PostgreSQL would."""

    _TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}")
    _SECRET_TABLES = frozenset(
        each.name for each in (tables.users, tables.identities, tables.named_tokens, tables.revoked_tokens)
    )
    _STEPS_PER_CHECK = 500_000

    @contextmanager
    def _executed(self, query: str) -> Iterator[sqlite3.Cursor]:
        deadline = time.monotonic() + self._seconds
        connection: sqlite3.Connection = self.db.driver
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, self._STEPS_PER_CHECK)
        try:
            with closing(connection.execute(query)) as cursor:
                yield cursor
        except sqlite3.Error as error:
            if time.monotonic() > deadline:
                raise self._too_slow() from None
            kind = NoSuchTable if str(error).startswith("no such table") else UserError
            raise kind(f"SQLite says: {error}.") from None
        finally:
            connection.set_progress_handler(None, 0)
            connection.set_authorizer(None)
            connection.execute("PRAGMA query_only = OFF")

    def _authorize(self, action: int, table: str | None, *_: object) -> int:
        is_secret = action == sqlite3.SQLITE_READ and table in self._SECRET_TABLES
        return sqlite3.SQLITE_DENY if is_secret else sqlite3.SQLITE_OK

    def _converted(self, row: Sequence[Any]) -> Sequence[Any]:
        return [
            datetime.fromisoformat(cell + "Z") if isinstance(cell, str) and self._TIMESTAMP.fullmatch(cell) else cell
            for cell in row
        ]

    def _literal(self, value: object) -> str:
        match value:
            case None:
                return "NULL"
            case bool():
                return str(int(value))
            case int() | float() | Decimal() if math.isfinite(value):
                # A negative number needs parentheses, since two minus signs in a row begin a comment.
                return f"({value})" if value < 0 else str(value)
            case datetime():
                return f"'{value.astimezone(UTC).replace(tzinfo=None).isoformat(' ', 'microseconds')}'"
            case str() | date():
                return "'{}'".format(str(value).replace("'", "''"))
            case bytes():
                return f"X'{value.hex()}'"
        raise UserError(f"SQLite cannot take {value!r} as a parameter.")

    def like(self, query: str) -> dict[str, str]:
        return dict.fromkeys(self.fetch(f"SELECT * FROM ({query}) LIMIT 0").columns, "{}")

    def timestamp(self, seconds: str) -> str:
        micros = f"CAST(round({seconds} * 1e6) AS INTEGER)"
        fraction = f"({micros} % 1000000 + 1000000) % 1000000"
        return f"datetime(({micros} - {fraction}) / 1000000, 'unixepoch') || printf('.%06d', {fraction})"

    def json_text(self, column: str, *path: str | int) -> str:
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return f"json_extract({column}, '${steps}')"

    def json_items(self, column: str, key: str) -> str:
        return f"json_each({column}, '$.{key}')"


class _PostgresReader(SqlReader):
    @contextmanager
    def _executed(self, query: str) -> Iterator[Any]:
        import psycopg

        connection, self._deadline = self.db.driver, time.monotonic() + self._seconds
        if ours := [name for name in tables.metadata.tables if name in query]:
            aliases = ", ".join(f"{name} AS NOT MATERIALIZED (TABLE {self._schema}.{name})" for name in ours)
            query = f"WITH {aliases} SELECT * FROM ({query}) AS query"
        try:
            # With no search path, a table of a real Airflow in this database is not read by mistake.
            connection.execute(
                "BEGIN READ ONLY; SET LOCAL search_path = ''; SET LOCAL TIME ZONE 'UTC'; SET LOCAL jit = off; "
                f"SET LOCAL cursor_tuple_fraction = 1; SET LOCAL statement_timeout = {math.ceil(self._seconds * 1000)}"
            )
            # A server-side cursor accepts only one query and no write, and sends only the rows that are read.
            with connection.cursor("dag_code") as cursor:
                cursor.execute(query)
                yield cursor
        except psycopg.errors.QueryCanceled:
            raise self._too_slow() from None
        except psycopg.Error as error:
            with self.db.explained():
                if connection.closed:
                    raise
            kind = NoSuchTable if isinstance(error, psycopg.errors.UndefinedTable) else UserError
            raise kind(f"PostgreSQL says: {error.diag.message_primary or error}.") from None
        finally:
            if not connection.closed:
                connection.rollback()

    def _rows(self, cursor: Any) -> Iterator[Sequence[Any]]:
        # The server's timeout starts again with each batch of rows, so the total time is checked here.
        while batch := cursor.fetchmany(1000):
            if time.monotonic() > self._deadline:
                raise self._too_slow()
            yield from batch

    def _literal(self, value: object) -> str:
        import psycopg.sql

        try:
            return psycopg.sql.Literal(value).as_string(self.db.driver)
        except psycopg.Error as error:
            raise UserError(f"PostgreSQL cannot take {value!r} as a parameter: {error}.") from None

    @cached_property
    def _schema(self) -> str:
        query = f"SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = '{tables.runs.name}'::regclass"
        with self.db.explained():
            return str(self.db.connection.exec_driver_sql(query).scalar_one())

    def like(self, query: str) -> dict[str, str]:
        with self._executed(f"SELECT * FROM ({query}) AS model LIMIT 0") as cursor:
            return {column.name: f"CAST({{}} AS {column.type_display})" for column in cursor.description}

    def timestamp(self, seconds: str) -> str:
        return f"to_timestamp({seconds})"

    def json_text(self, column: str, *path: str | int) -> str:
        return f"({self._json(column)} #>> '{{{','.join(map(str, path))}}}')"

    def json_items(self, column: str, key: str) -> str:
        return f"json_array_elements_text({self._json(column)} -> '{key}')"

    def _json(self, column: str) -> str:
        """Replaces NUL first, since PostgreSQL cannot read any part of a JSON document that has one."""
        return rf"CAST(replace({column}, '\u0000', '\ufffd') AS json)"
