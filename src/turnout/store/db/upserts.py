"""INSERT ... ON CONFLICT. SQLite and PostgreSQL spell it alike, but SQLAlchemy has a construct for each."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Insert, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal


class _Upsert(Insert):
    # This makes the clause part of the key in SQLAlchemy's cache of compiled statements.
    _traverse_internals = [*Insert._traverse_internals, ("on_conflict", InternalTraversal.dp_string)]  # noqa: RUF012

    def __init__(self, table: Table, on_conflict: str) -> None:
        super().__init__(table)
        self.on_conflict = on_conflict


@compiles(_Upsert)
def _compile(statement: _Upsert, compiler: SQLCompiler, **options: Any) -> str:
    return f"{compiler.visit_insert(statement, **options)} {statement.on_conflict}"  # type: ignore[no-untyped-call]


def upsert(table: Table, *, on: Collection[str] = (), keeping: Collection[str] = ()) -> Insert:
    """Inserts a row, or overwrites the one with the same `on` or primary key, except for the columns in `keeping`."""
    key = on or table.primary_key.columns.keys()
    updated = [column.name for column in table.c if not column.primary_key and column.name not in (*key, *keeping)]
    target = ", ".join(f'"{name}"' for name in key)
    assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in updated)
    # Without inline(), SQLAlchemy would add a RETURNING for the new key before our clause, which is invalid.
    return _Upsert(table, f"ON CONFLICT ({target}) DO UPDATE SET {assignments}").inline()
