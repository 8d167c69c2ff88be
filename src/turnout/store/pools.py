"""Pools. The default one exists without a row, until someone changes it."""

from msgspec import structs
from sqlalchemy import select

from turnout import settings
from turnout.core.graph import DEFAULT_POOL
from turnout.core.limits import Pool
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import pools


def by_name(db: Database) -> dict[str, Pool]:
    default = Pool(DEFAULT_POOL, settings.integer("core", "default_pool_task_slot_count"), "Default pool")
    return {DEFAULT_POOL: default} | {row.name: Pool(*row) for row in db.execute(select(pools).order_by(pools.c.name))}


def get(db: Database, name: str) -> Pool | None:
    """None for the default pool too, unless someone has changed it."""
    row = db.execute(select(pools).where(pools.c.name == name)).first()
    return Pool(*row) if row else None


def put(db: Database, pool: Pool) -> None:
    db.execute(upsert(pools), structs.asdict(pool))


def delete(db: Database, name: str) -> None:
    db.execute(pools.delete().where(pools.c.name == name))
