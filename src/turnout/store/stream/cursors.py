"""How far each consumer has come. Only the process that owns a cursor moves it."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlalchemy import select

from turnout.core.stream.events import Position
from turnout.store.db.database import Database
from turnout.store.tables import cursors


class Cursor(NamedTuple):
    consumer: str
    owner: str
    position: Position
    caught_up_to: float
    error: str | None


def by_consumer(db: Database) -> dict[str, Cursor]:
    return {row.consumer: Cursor(*row) for row in db.execute(select(cursors).order_by(cursors.c.consumer))}


def claim(db: Database, consumer: str, owner: str, is_alive: Callable[[str], bool], start: Position) -> bool:
    """False if another living process has the cursor. A new consumer begins at `start`."""

    def is_free() -> bool:
        cursor = by_consumer(db).get(consumer)
        return not cursor or cursor.owner == owner or not is_alive(cursor.owner)

    # Looking first spares the write lock, since a second scheduler asks again and again.
    if not is_free():
        return False
    with db.transaction():
        if not is_free():
            return False
        if not db.execute(cursors.update().where(cursors.c.consumer == consumer).values(owner=owner)).rowcount:
            db.execute(cursors.insert(), Cursor(consumer, owner, start, time.time(), None)._asdict())
    return True


def update(db: Database, consumer: str, owner: str, **values: object) -> bool:
    """False if the cursor is no longer this owner's."""
    is_ours = cursors.c.consumer == consumer, cursors.c.owner == owner
    with db.transaction():
        return bool(db.execute(cursors.update().where(*is_ours).values(**values)).rowcount)


def remove(db: Database, consumers: Collection[str]) -> None:
    if consumers:
        with db.transaction():
            db.execute(cursors.delete().where(cursors.c.consumer.in_(consumers)))
