"""How a DAG's earlier runs went."""

from sqlalchemy import select

from turnout.core import reasons
from turnout.core.states import RunState
from turnout.store import runs as stored_runs
from turnout.store.db.database import Database
from turnout.store.tables import changes, runs


def durations(db: Database, dag_id: str, most: int) -> list[float]:
    """Those of the successful runs, the latest logical date first."""
    found = stored_runs.find(db, dag_id, states=[RunState.SUCCESS], limit=most)
    return [each.ended_at - each.started_at for each in found if each.started_at and each.ended_at]


def last_ended(db: Database, dag_id: str, most: int) -> dict[int, RunState]:
    """The states of the runs that have ended, by their ids, for those that were due last."""
    query = select(runs.c.id, runs.c.state).where(runs.c.dag_id == dag_id, runs.c.ended_at.is_not(None))
    return dict(db.execute(query.order_by(runs.c.run_after.desc(), runs.c.id.desc()).limit(most)).all())


def cleared_at(db: Database, run: int) -> float | None:
    """When a clearing last sent the run back to the queue."""
    is_queued = changes.c.run == run, changes.c.task_id.is_(None), changes.c.state == RunState.QUEUED
    rows = db.execute(select(changes.c.at, changes.c.reason).where(*is_queued))
    return max((at for at, reason in rows if isinstance(reason, reasons.Cleared)), default=None)
