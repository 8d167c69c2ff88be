"""Named tokens. Only the digest of each is stored."""

from typing import NamedTuple

from sqlalchemy import select

from turnout.store.db.database import Database
from turnout.store.tables import named_tokens as table


class NamedToken(NamedTuple):
    username: str
    name: str
    digest: str
    is_by_command: bool
    created_at: float
    expires_at: float | None = None
    used_at: float | None = None


def find(db: Database, username: str | None = None) -> list[NamedToken]:
    query = select(table) if username is None else select(table).where(table.c.username == username)
    return [NamedToken(*row) for row in db.execute(query.order_by(table.c.username, table.c.name))]


def with_digest(db: Database, digest: str) -> NamedToken | None:
    row = db.execute(select(table).where(table.c.digest == digest)).first()
    return NamedToken(*row) if row else None


def add(db: Database, token: NamedToken) -> None:
    db.execute(table.insert(), token._asdict())


def note_use(db: Database, digest: str, now: float) -> None:
    with db.transaction():
        db.execute(table.update().where(table.c.digest == digest).values(used_at=now))


def delete(db: Database, username: str, name: str) -> None:
    db.execute(table.delete().where(table.c.username == username, table.c.name == name))


def delete_all(db: Database, username: str) -> None:
    db.execute(table.delete().where(table.c.username == username))
