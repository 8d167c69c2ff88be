"""INSERT ... ON CONFLICT. SQLite and PostgreSQL spell it alike, but SQLAlchemy has a construct for each."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ClauseElement, Insert, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import SyntaxExtension
from sqlalchemy.sql.visitors import InternalTraversal


class _OnConflict(SyntaxExtension, ClauseElement):
    _traverse_internals = [("sql", InternalTraversal.dp_string)]  # noqa: RUF012

    def __init__(self, sql: str) -> None:
        self.sql = sql

    def apply_to_insert(self, insert_stmt: Insert) -> None:
        insert_stmt.apply_syntax_extension_point(self.append_replacing_same_type, "post_values")


@compiles(_OnConflict)
def _compile(clause: _OnConflict, *_: Any, **__: Any) -> str:
    return clause.sql


def upsert(table: Table, *, on: Collection[str] = (), keeping: Collection[str] = ()) -> Insert:
    """Inserts a row, or overwrites the one with the same `on` or primary key, except for the columns in `keeping`."""
    key = on or table.primary_key.columns.keys()
    updated = [column.name for column in table.c if not column.primary_key and column.name not in (*key, *keeping)]
    target = ", ".join(f'"{name}"' for name in key)
    assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in updated)
    return table.insert().ext(_OnConflict(f"ON CONFLICT ({target}) DO UPDATE SET {assignments}"))
