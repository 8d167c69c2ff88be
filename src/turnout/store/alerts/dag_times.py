"""Times for each DAG, for /metrics. Their cost depends on the number of DAGs and on what is running."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, func, select

from turnout.core.states import RunState, TaskState
from turnout.store.db.database import Database
from turnout.store.tables import changes, dags, missed_deadlines, runs, tasks

# A range, unlike "is not null", is looked up in the index of owners. In a join, SQLite would read every run instead.
_UNDER_WAY = select(runs.c.id).where(runs.c.owner > "", runs.c.ended_at.is_(None)).correlate(None)


class LatestRuns(NamedTuple):
    """Each is from the run that started last, among those that have one."""

    succeeded_at: float | None
    duration: float | None
    scheduling_delay: float | None


def of_latest_runs(db: Database) -> dict[str, LatestRuns]:
    def latest(value: ColumnElement[float], *conditions: ColumnElement[bool]) -> ColumnElement[float]:
        has_started = runs.c.dag_id == dags.c.dag_id, runs.c.started_at.is_not(None)
        return (
            select(value).where(*has_started, *conditions).order_by(runs.c.started_at.desc()).limit(1).scalar_subquery()
        )

    query = select(
        dags.c.dag_id,
        # With "is a success", the database would take the index of states, and sort every success.
        latest(runs.c.ended_at, runs.c.state != RunState.FAILED, runs.c.ended_at.is_not(None)),
        latest(runs.c.ended_at - runs.c.started_at, runs.c.ended_at.is_not(None)),
        latest(runs.c.started_at - runs.c.run_after, runs.c.run_type != "backfill"),
    )
    return {dag_id: LatestRuns(*times) for dag_id, *times in db.execute(query.where(dags.c.is_active))}


def oldest_starts(db: Database) -> dict[str, float]:
    return _earliest(db, select(runs.c.dag_id, func.min(runs.c.started_at)).where(runs.c.state == RunState.RUNNING))


def first_missed_deadlines(db: Database) -> dict[str, float]:
    """When the earliest deadline was due that an unfinished run has missed."""
    return _earliest(db, select(runs.c.dag_id, func.min(missed_deadlines.c.due_at)).join_from(runs, missed_deadlines))


def count_missed_deadlines(db: Database) -> dict[str, int]:
    each = select(select(runs.c.dag_id).where(runs.c.id == missed_deadlines.c.run).label("dag_id"))
    of_dags = each.select_from(missed_deadlines).subquery()
    return dict(db.execute(select(of_dags.c.dag_id, func.count()).group_by(of_dags.c.dag_id)).all())


def oldest_queued_tasks(db: Database) -> dict[str, float]:
    """Since when a task has been free to run, and has waited for a slot or a worker."""
    keys = [changes.c[name] for name in ("run", "task_id", "map_index")]
    is_waiting = tasks.c.state.in_([TaskState.SCHEDULED, TaskState.QUEUED])
    ready = (
        select(runs.c.dag_id, func.max(changes.c.at).label("at"))
        .join_from(runs, changes)
        .join(tasks, and_(*(tasks.c[key.name] == key for key in keys)))
        .where(runs.c.id.in_(_UNDER_WAY), changes.c.state == TaskState.SCHEDULED, is_waiting)
        .group_by(runs.c.dag_id, *keys)
        .subquery()
    )
    return dict(db.execute(select(ready.c.dag_id, func.min(ready.c.at)).group_by(ready.c.dag_id)).all())


def _earliest(db: Database, query: Select[str, Any]) -> dict[str, float]:
    return dict(db.execute(query.where(runs.c.id.in_(_UNDER_WAY)).group_by(runs.c.dag_id)).all())
