"""What has failed or missed a deadline in a period, the latest first, and how each DAG's latest run stands."""

from typing import NamedTuple

from sqlalchemy import func, select

from turnout.core.deadlines import MissedDeadline
from turnout.core.reasons import Reason
from turnout.core.states import RunState
from turnout.store.db.database import Database
from turnout.store.tables import IS_FAILED, dags, missed_deadlines, runs, tasks


class Failure(NamedTuple):
    """Of a task or, with no task_id, of a run."""

    run: int
    dag_id: str
    at: float
    reason: Reason | None
    task_id: str | None = None
    map_index: int = -1


_DAG_OF_TASK = select(runs.c.dag_id).where(runs.c.id == tasks.c.run).scalar_subquery()


def failed_tasks(db: Database, since: float, until: float, most: int) -> list[Failure]:
    query = select(tasks.c.run, _DAG_OF_TASK, tasks.c.ended_at, tasks.c.reason, tasks.c.task_id, tasks.c.map_index)
    query = query.where(IS_FAILED, tasks.c.ended_at >= since, tasks.c.ended_at < until)
    return [Failure(*row) for row in db.execute(query.order_by(tasks.c.ended_at.desc()).limit(most)).all()]


def failed_runs(db: Database, since: float, until: float, most: int) -> list[Failure]:
    query = select(runs.c.id, runs.c.dag_id, runs.c.ended_at, runs.c.reason)
    query = query.where(IS_FAILED, runs.c.ended_at >= since, runs.c.ended_at < until)
    return [Failure(*row) for row in db.execute(query.order_by(runs.c.ended_at.desc()).limit(most)).all()]


def dags_with_failed_tasks(db: Database, since: float) -> set[str]:
    return set(
        db.execute(
            select(_DAG_OF_TASK).select_from(tasks).where(IS_FAILED, tasks.c.ended_at >= since).distinct()
        ).scalars()
    )


def dags_with_failed_runs(db: Database, since: float) -> set[str]:
    return set(db.execute(select(runs.c.dag_id).where(IS_FAILED, runs.c.ended_at >= since)).scalars())


def misses(db: Database, since: float, until: float, most: int) -> list[tuple[str, MissedDeadline]]:
    """Each with its DAG. They go by when they were noticed, since a run that is made late misses an older deadline."""
    at, fields = missed_deadlines.c.recorded_at, MissedDeadline.__struct_fields__
    query = select(runs.c.dag_id, *(missed_deadlines.c[name] for name in fields)).join_from(missed_deadlines, runs)
    rows = db.execute(query.where(at >= since, at < until).order_by(at.desc()).limit(most))
    return [(dag_id, MissedDeadline(**dict(zip(fields, row, strict=True)))) for dag_id, *row in rows]


def of_latest_runs(db: Database) -> dict[str, tuple[RunState, Reason | None]]:
    """For each DAG in the DAGs folder, the state and reason of its run with the latest logical date."""
    other = runs.alias()
    last_date = select(func.max(other.c.logical_date)).where(other.c.dag_id == dags.c.dag_id).correlate(dags)
    is_latest = runs.c.dag_id == dags.c.dag_id, runs.c.logical_date == last_date.scalar_subquery()
    ids = select(select(func.max(runs.c.id)).where(*is_latest).correlate(dags).scalar_subquery()).where(
        dags.c.is_active
    )
    found = db.execute(ids).scalars().all()
    rows = db.execute(select(runs.c.dag_id, runs.c.state, runs.c.reason).where(runs.c.id.in_(found)))
    return {dag_id: (state, reason) for dag_id, state, reason in rows}
