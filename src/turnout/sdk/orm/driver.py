"""A DB-API driver that sends its statements over the task's socket."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnout.core.sql import unpack
from turnout.sdk.models.transactions import SqlError, Transaction

paramstyle = "named"


class Error(Exception):
    pass


class DatabaseError(Error):
    pass


class ProgrammingError(DatabaseError):
    pass


class IntegrityError(DatabaseError):
    pass


class OperationalError(DatabaseError):
    pass


_ERRORS = {each.__name__: each for each in DatabaseError.__subclasses__()}


@contextlib.contextmanager
def _as_driver_error() -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        raise _ERRORS[error.kind](str(error)) from None


class Connection:
    """It holds no open resource, so a forked task can keep using one that was made during its file's import."""

    def __init__(self) -> None:
        self.writes = Transaction()
        # The number of pending writes at each savepoint.
        self.savepoints: dict[str, int] = {}

    def cursor(self) -> "Cursor":
        return Cursor(self.writes)

    def commit(self) -> None:
        with _as_driver_error():
            self.writes.commit()

    def rollback(self) -> None:
        self.writes.pending.clear()

    close = rollback


class Cursor:
    arraysize = 1000
    lastrowid = None

    def __init__(self, writes: Transaction) -> None:
        self._writes = writes
        self._rows: Iterator[tuple[Any, ...]] = iter(())
        self.description: list[tuple[Any, ...]] | None = None
        self.rowcount = -1

    def execute(self, sql: str, parameters: Mapping[str, object] | None = None) -> None:
        self.executemany(sql, [parameters or {}])

    def executemany(self, sql: str, parameter_sets: Sequence[Mapping[str, object]]) -> None:
        if not all(isinstance(each, Mapping) for each in parameter_sets):
            raise ProgrammingError("A session's parameters go by name. Write :name, and pass a dict.")
        names = parameter_sets[0] if parameter_sets else {}
        # Raw SQL may use the %(name)s parameters of Airflow's PostgreSQL driver, which SQLAlchemy leaves as they are.
        sql = re.sub(r"%\((\w+)\)s", lambda found: f":{found[1]}" if found[1] in names else found[0], sql)
        with _as_driver_error():
            result = self._writes.execute(sql, parameter_sets)
        self.description = result.columns and [(name, *[None] * 6) for name in result.columns]  # type: ignore[assignment]
        self.rowcount = len(result.rows if result.columns else result.changes)
        self._rows = (tuple(map(unpack, row)) for row in result.rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._rows

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._rows, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self._rows, size or self.arraysize))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def close(self) -> None:
        self._rows = iter(())
