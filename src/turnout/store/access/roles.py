"""A team's own roles. The built-in ones have no rows."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from turnout.core.access.permissions import Grant
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import roles


class RoleRecord(NamedTuple):
    name: str
    # In order.
    grants: tuple[Grant, ...] = ()


def get(db: Database, name: str) -> RoleRecord | None:
    return next(iter(find(db, [name])), None)


def find(db: Database, names: Collection[str] | None = None) -> list[RoleRecord]:
    query = select(roles) if names is None else select(roles).where(roles.c.name.in_(names))
    return [RoleRecord(*row) for row in db.execute(query.order_by(roles.c.name))]


def put(db: Database, role: RoleRecord) -> None:
    db.execute(upsert(roles), role._asdict())


def delete(db: Database, name: str) -> None:
    db.execute(roles.delete().where(roles.c.name == name))
