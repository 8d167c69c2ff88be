"""Moving everything from one database to another."""

import hashlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy
from sqlalchemy import Table, TypeDecorator, func, select

from turnout.core.errors import UserError
from turnout.store import tables
from turnout.store.db.database import Database

_BATCH_ROWS, _BATCH_BYTES = 5000, 2**23


def copy(source: Database, target: Database) -> dict[str, int]:
    """Copies SQLite to an empty PostgreSQL in one transaction, and verifies it. Returns each table's row count."""
    counts = {}
    with source.transaction(), target.transaction():
        for table in tables.metadata.sorted_tables:
            if table is not tables.leases and target.execute(select(func.count()).select_from(table)).scalar():
                raise UserError(f"{target.name} is not empty: {table.name} has rows. Nothing was copied.")
        for table in tables.metadata.sorted_tables:
            counts[table.name] = _copy_table(source, target, table)
    return counts


def _copy_table(source: Database, target: Database, table: Table) -> int:
    plain, count = _as_stored(table), 0
    insert = target.prepare(plain.insert(), table.c.keys())
    for batch in _batches(source, table):
        target.execute_prepared(insert, batch)
        count += len(batch)
    if table is not tables.leases and _digest(source, table) != _digest(target, table):
        raise UserError(f"{table.name} does not read back from {target.name} as it was written. Nothing was copied.")
    if (serial := table.autoincrement_column) is not None and (last := _last_id(source, table, serial)):
        target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), last)))
    return count


def _as_stored(table: Table) -> sqlalchemy.TableClause:
    """The table with plain column types, so that values are copied without being decoded."""
    kinds = {each.name: each.type.impl if isinstance(each.type, TypeDecorator) else each.type for each in table.c}
    return sqlalchemy.table(table.name, *(sqlalchemy.column(name, kind) for name, kind in kinds.items()))


def _batches(db: Database, table: Table) -> Iterator[list[dict[str, Any]]]:
    plain = _as_stored(table)
    key = [plain.c[name] for name in table.primary_key.columns.keys()]  # noqa: SIM118
    query, limit = select(plain).order_by(*key), 16
    page = query
    while rows := [dict(row) for row in db.execute(page.limit(limit)).mappings()]:
        yield rows
        page = query.where(sqlalchemy.tuple_(*key) > tuple(rows[-1][each.name] for each in key))
        size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str | bytes))
        limit = max(1, min(_BATCH_ROWS, 4 * limit, _BATCH_BYTES * len(rows) // (size + 1)))


def _digest(db: Database, table: Table) -> bytes:
    digest = hashlib.sha256()
    for batch in _batches(db, table):
        for row in batch:
            digest.update(repr(row).encode())
    return digest.digest()


def _last_id(source: Database, table: Table, serial: sqlalchemy.Column[int]) -> int:
    """The highest id ever used, so that the ids of deleted rows are not reused either."""
    sequences = sqlalchemy.table("sqlite_sequence", sqlalchemy.column("name"), sqlalchemy.column("seq"))
    given_out = source.execute(select(sequences.c.seq).where(sequences.c.name == table.name)).scalar()
    return int(given_out or source.execute(select(func.max(serial))).scalar() or 0)
