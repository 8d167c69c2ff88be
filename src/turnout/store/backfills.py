"""Backfills. Their runs are ordinary runs with a backfill_id."""

from msgspec import structs
from sqlalchemy import func, select

from turnout.core.records import Backfill, RunRecord
from turnout.core.states import RunState
from turnout.store import runs as stored_runs
from turnout.store.db.database import Database
from turnout.store.tables import backfills, runs


def add(db: Database, backfill: Backfill) -> None:
    """Stores the backfill, and sets its id."""
    row = structs.asdict(backfill)
    del row["id"]
    backfill.id = db.execute(backfills.insert().returning(backfills.c.id), row).scalar_one()


def get(db: Database, backfill_id: int) -> Backfill | None:
    row = db.execute(select(backfills).where(backfills.c.id == backfill_id)).mappings().first()
    return Backfill(**row) if row else None


def find(db: Database, dag_id: str | None = None) -> list[Backfill]:
    query = select(backfills).order_by(backfills.c.id)
    rows = db.execute(query.where(backfills.c.dag_id == dag_id) if dag_id else query)
    return [Backfill(**row) for row in rows.mappings()]


def set_paused(db: Database, backfill_id: int, paused: bool) -> None:
    db.execute(backfills.update().where(backfills.c.id == backfill_id).values(is_paused=paused))


def progress(db: Database, backfill_id: int) -> dict[RunState, int]:
    query = select(runs.c.state, func.count()).where(runs.c.backfill_id == backfill_id).group_by(runs.c.state)
    return dict.fromkeys(RunState, 0) | dict(db.execute(query).all())


def waiting_runs(db: Database, backfill_id: int) -> list[RunRecord]:
    return stored_runs.where(db, runs.c.backfill_id == backfill_id, runs.c.state == RunState.QUEUED)


def forget_dag(db: Database, dag_id: str) -> None:
    db.execute(backfills.delete().where(backfills.c.dag_id == dag_id))
