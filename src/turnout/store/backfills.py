"""Backfills. Their runs are ordinary runs with a backfill_id."""

from collections.abc import Collection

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


def newest(
    db: Database, dag_id: str | None, *, only_active: bool, limit: int, offset: int
) -> tuple[list[Backfill], int]:
    """Returns a page of backfills, and the total count."""
    unfinished = [state for state in RunState if not state.finished]
    is_active = select(runs.c.id).where(runs.c.backfill_id == backfills.c.id, runs.c.state.in_(unfinished)).exists()
    conditions = [*[backfills.c.dag_id == dag_id] * bool(dag_id), *[is_active] * only_active]
    rows = db.execute(select(backfills).where(*conditions).order_by(backfills.c.id.desc()).limit(limit).offset(offset))
    found = [Backfill(**row) for row in rows.mappings()]
    return found, db.execute(select(func.count()).select_from(backfills).where(*conditions)).scalar_one()


def set_paused(db: Database, backfill_id: int, paused: bool) -> None:
    db.execute(backfills.update().where(backfills.c.id == backfill_id).values(is_paused=paused))


def count_withdrawn(db: Database, backfill_id: int, at: float, *, is_put_back: bool) -> None:
    count = backfills.c.put_back if is_put_back else backfills.c.never_begun
    db.execute(
        backfills.update().where(backfills.c.id == backfill_id).values({"cancelled_at": at, count.name: count + 1})
    )


def progress(db: Database, backfill_id: int) -> dict[RunState, int]:
    return progress_of_each(db, [backfill_id])[backfill_id]


def progress_of_each(db: Database, backfill_ids: Collection[int]) -> dict[int, dict[RunState, int]]:
    keys = runs.c.backfill_id, runs.c.state
    counts = {each: dict.fromkeys(RunState, 0) for each in backfill_ids}
    query = select(*keys, func.count()).where(runs.c.backfill_id.in_(backfill_ids)).group_by(*keys)
    for backfill_id, state, count in db.execute(query):
        counts[backfill_id][state] = count
    return counts


def runs_of(db: Database, backfill: Backfill, state: RunState | None, limit: int, offset: int) -> list[RunRecord]:
    """In the order of running."""
    # With the DAG and the dates, the index by date gives the order.
    in_range = (
        runs.c.dag_id == backfill.dag_id,
        runs.c.logical_date.between(backfill.from_date - 1, backfill.to_date + 1),
    )
    query = select(runs).where(runs.c.backfill_id == backfill.id, *in_range, *[runs.c.state == state] * bool(state))
    order = runs.c.logical_date.desc() if backfill.backwards else runs.c.logical_date
    return [RunRecord(**row) for row in db.execute(query.order_by(order).limit(limit).offset(offset)).mappings()]


def waiting_runs(db: Database, backfill_id: int) -> list[RunRecord]:
    return stored_runs.where(db, runs.c.backfill_id == backfill_id, runs.c.state == RunState.QUEUED)


def forget_dag(db: Database, dag_id: str) -> None:
    db.execute(backfills.delete().where(backfills.c.dag_id == dag_id))
