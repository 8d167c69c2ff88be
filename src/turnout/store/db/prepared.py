"""Statements that run for every task, compiled once and handed straight to the driver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Dialect, Executable, TypeDecorator
from sqlalchemy.sql.compiler import SQLCompiler


class Prepared:
    """A compiled statement. `columns` are those that an insert or an update sets."""

    def __init__(self, statement: Executable, dialect: Dialect, columns: Iterable[str] | None = None) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=columns and list(columns))  # type: ignore[attr-defined]
        assert isinstance(compiled, SQLCompiler)
        self.sql = str(compiled)
        self.names = compiled.positiontup or []
        binds = {name: compiled.binds[name] for name in self.names}
        self._constants = {name: each.value for name, each in binds.items() if not each.required}
        self._parameters = [(name, binds[name].type.bind_processor(dialect)) for name in self.names]
        self._decoders = [
            column.type.result_processor(dialect, None) if isinstance(column.type, TypeDecorator) else None
            for column in statement.exported_columns  # type: ignore[attr-defined]
        ]

    def bind(self, row: Mapping[str, Any]) -> list[Any]:
        row = {**self._constants, **row} if self._constants else row
        return [convert(row[name]) if convert else row[name] for name, convert in self._parameters]

    def decode(self, row: Sequence[Any]) -> list[Any]:
        return [convert(value) if convert else value for value, convert in zip(row, self._decoders, strict=True)]
