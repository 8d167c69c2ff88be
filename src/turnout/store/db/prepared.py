"""Statements that run for every task, compiled once and handed straight to the driver."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Dialect, Executable
from sqlalchemy.sql.compiler import SQLCompiler


class Prepared:
    """A compiled statement that returns no rows. `columns` are those that an insert or an update sets."""

    def __init__(self, statement: Executable, dialect: Dialect, columns: Iterable[str] | None = None) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=columns and list(columns))  # type: ignore[attr-defined]
        assert isinstance(compiled, SQLCompiler)
        self.sql = str(compiled)
        self._parameters = [
            (name, compiled.binds[name].type.bind_processor(dialect)) for name in compiled.positiontup or ()
        ]

    def bind(self, row: Mapping[str, Any]) -> list[Any]:
        return [convert(row[name]) if convert else row[name] for name, convert in self._parameters]
