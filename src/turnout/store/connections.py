"""Connections. The password and the extra are encrypted."""

from typing import Any

from msgspec import structs
from sqlalchemy import select

from turnout.secrets.connections import ConnectionRecord
from turnout.secrets.keys import decrypt, encrypt
from turnout.store import stamps
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import connections

_SECRET_FIELDS = ("password", "extra")


def get(db: Database, conn_id: str) -> ConnectionRecord | None:
    row = db.execute(select(connections).where(connections.c.conn_id == conn_id)).mappings().first()
    if not row:
        return None
    fields: dict[str, Any] = {name: row[name] for name in ConnectionRecord.__struct_fields__}
    fields |= {name: decrypt(row[name], f"The connection {conn_id}") for name in _SECRET_FIELDS if row[name]}
    return ConnectionRecord(**fields)


def stamp(db: Database, conn_id: str) -> str:
    return stamps.of([*map(tuple, db.execute(select(connections).where(connections.c.conn_id == conn_id)))])


def types(db: Database) -> dict[str, str]:
    """The type of each connection, by conn_id. This needs no Fernet key."""
    rows = db.execute(select(connections.c.conn_id, connections.c.conn_type).order_by(connections.c.conn_id))
    return {row.conn_id: row.conn_type for row in rows}


def numbers(db: Database) -> dict[str, int]:
    return {row.conn_id: row.id for row in db.execute(select(connections.c.conn_id, connections.c.id))}


def put(db: Database, record: ConnectionRecord) -> None:
    """Call it in a transaction."""
    fields = structs.asdict(record)
    fields |= {name: encrypt(fields[name]) for name in _SECRET_FIELDS if fields[name]} | {"is_encrypted": True}
    db.execute(upsert(connections, on=["conn_id"]), fields)


def delete(db: Database, conn_id: str) -> bool:
    return bool(db.execute(connections.delete().where(connections.c.conn_id == conn_id)).rowcount)
