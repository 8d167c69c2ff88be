"""Each source's commit and error. Schedulers on several machines agree on a commit through this."""

import time
from collections.abc import Collection

from msgspec import Struct, structs
from sqlalchemy import select

from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import source_states


class SourceState(Struct, frozen=True):
    name: str
    root: str
    owner: str | None = None
    commit_id: str | None = None
    checked_at: float = 0.0
    fetched_at: float | None = None
    error: str | None = None
    warning: str | None = None


_PUT = upsert(source_states)


def by_name(db: Database) -> dict[str, SourceState]:
    return {row.name: SourceState(*row) for row in db.execute(select(source_states).order_by(source_states.c.name))}


def get(db: Database, name: str) -> SourceState | None:
    row = db.execute(select(source_states).where(source_states.c.name == name)).first()
    return SourceState(*row) if row else None


def commit_of(db: Database, name: str) -> str | None:
    return state.commit_id if (state := get(db, name)) else None


def put(db: Database, state: SourceState) -> None:
    db.execute(_PUT, structs.asdict(state))


def set_warning(db: Database, name: str, root: str, warning: str | None) -> None:
    if (get(db, name) or SourceState(name, root)).warning != warning:
        with db.transaction():
            put(db, structs.replace(get(db, name) or SourceState(name, root, checked_at=time.time()), warning=warning))


def forget(db: Database, names: Collection[str]) -> None:
    db.execute(source_states.delete().where(source_states.c.name.in_(names)))
