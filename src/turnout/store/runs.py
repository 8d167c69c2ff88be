"""Runs and their tasks."""

from collections.abc import Collection
from functools import cache
from typing import Any

from msgspec import structs
from sqlalchemy import Column, ColumnElement, Select, bindparam, exists, func, select

from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import LAUNCHED, TaskKey, TaskState
from turnout.store import changes, versions
from turnout.store.db.database import Database
from turnout.store.tables import imported_runs, runs, tasks

_INSTANCE_COLUMNS = [column for column in tasks.c if column.name != "run"]
_INSTANCES = (
    select(*_INSTANCE_COLUMNS).where(tasks.c.run == bindparam("run")).order_by(tasks.c.task_id, tasks.c.map_index)
)
# Dates have microsecond precision, and a float may differ in its last digits.
_ROUNDING = 5e-7


def add(db: Database, run: RunRecord) -> None:
    """Stores the run, and sets its id. Call it in a transaction."""
    row = structs.asdict(run)
    del row["id"]
    run.id = db.execute(runs.insert().returning(runs.c.id), row).scalar_one()
    created = {"run": run.id, "try_number": 0, "state": run.state, "reason": run.reason, "at": run.queued_at}
    db.execute(changes.INSERT, created)


def get(db: Database, dag_id: str, run_id: str) -> RunRecord | None:
    return next(iter(find(db, dag_id, run_id=run_id)), None)


def find(
    db: Database,
    dag_id: str,
    *,
    run_id: str | None = None,
    states: Collection[str] | None = None,
    at: float | None = None,
    since: float | None = None,
    until: float | None = None,
    before: float | None = None,
    with_backfills: bool = True,
    run_types: Collection[str] | None = None,
    limit: int | None = None,
) -> list[RunRecord]:
    """Returns the latest logical date first. All bounds are on the logical date."""
    date = runs.c.logical_date
    conditions: list[ColumnElement[bool] | None] = [
        None if run_id is None else runs.c.run_id == run_id,
        None if states is None else runs.c.state.in_(states),
        None if at is None else date.between(at - _ROUNDING, at + _ROUNDING),
        None if since is None else date >= since,
        None if until is None else date <= until,
        None if before is None else date < before,
        None if with_backfills else runs.c.run_type != "backfill",
        None if run_types is None else runs.c.run_type.in_(run_types),
    ]
    query = select(runs).where(runs.c.dag_id == dag_id, *(each for each in conditions if each is not None))
    return _records(db, query.order_by(date.desc(), runs.c.id.desc()).limit(limit))


def dates_taken(db: Database, dag_id: str, first: float, last: float) -> set[float]:
    """The dates that the schedule passes over. A manual run takes one only if it ran in Airflow, where that is so."""
    of_run = imported_runs.c.dag_id == runs.c.dag_id, imported_runs.c.run_id == runs.c.run_id
    counts = (runs.c.run_type != "manual") | runs.c.backfill_id.is_not(None) | exists().where(*of_run)
    is_within = runs.c.logical_date.between(first - _ROUNDING, last + _ROUNDING)
    return set(db.execute(select(runs.c.logical_date).where(runs.c.dag_id == dag_id, is_within, counts)).scalars())


def latest(db: Database, dag_id: str) -> RunRecord | None:
    """The run that was made last, whatever its logical date."""
    query = select(runs).where(runs.c.dag_id == dag_id).order_by(runs.c.id.desc()).limit(1)
    return next(iter(_records(db, query)), None)


def by_id(db: Database, run: int) -> RunRecord | None:
    return next(iter(where(db, runs.c.id == run)), None)


def where(db: Database, *conditions: ColumnElement[bool]) -> list[RunRecord]:
    return _records(db, select(runs).where(*conditions))


def update(db: Database, run: RunRecord, **columns: object) -> None:
    for name, value in columns.items():
        setattr(run, name, value)
    db.execute(runs.update().where(runs.c.id == run.id).values(columns))


def delete(db: Database, ids: Collection[int]) -> int:
    """Returns the number of runs and tasks that were deleted."""
    return sum(db.execute(key.table.delete().where(key.in_(ids))).rowcount for key in (tasks.c.run, runs.c.id))


def dag_ids(db: Database) -> list[str]:
    """The ids of all DAGs that have a run, whether or not they are in the DAGs folder."""
    return list(db.execute(distinct_values(runs.c.dag_id)).scalars())


@cache
def distinct_values(column: Column[str]) -> Select[Any]:
    """A query that steps along the column's index from value to value, since DISTINCT would read every run."""
    steps = select(func.min(column).label("value")).where(column > "").cte(recursive=True)
    following = select(func.min(column)).where(column > steps.c.value).scalar_subquery()
    steps = steps.union_all(select(following).where(steps.c.value.is_not(None)))
    return select(steps.c.value).where(steps.c.value.is_not(None))


def instance(db: Database, run: int, key: TaskKey) -> TaskInstanceRecord | None:
    is_it = tasks.c.run == run, tasks.c.task_id == key.task_id, tasks.c.map_index == key.map_index
    row = db.execute(select(*_INSTANCE_COLUMNS).where(*is_it)).mappings().first()
    return TaskInstanceRecord(**row) if row else None


def instances(db: Database, run: int, task_ids: Collection[str] | None = None) -> list[TaskInstanceRecord]:
    query = _INSTANCES if task_ids is None else _INSTANCES.where(tasks.c.task_id.in_(task_ids))
    return [TaskInstanceRecord(**row) for row in db.execute(query, {"run": run}).mappings()]


def instances_in(
    db: Database, run_ids: Collection[int], states: Collection[TaskState]
) -> list[tuple[int, TaskInstanceRecord]]:
    """The task instances of these runs that are in these states, each with its run."""
    query = select(tasks).where(tasks.c.run.in_(run_ids), tasks.c.state.in_(states))
    return [(row.pop("run"), TaskInstanceRecord(**row)) for row in map(dict, db.execute(query).mappings())]


def any_launched(db: Database, run: int, task_ids: Collection[str], indexes: Collection[int] | None) -> bool:
    query = select(tasks.c.run).where(tasks.c.run == run, tasks.c.task_id.in_(task_ids), tasks.c.state.in_(LAUNCHED))
    of_indexes = query if indexes is None else query.where(tasks.c.map_index.in_(indexes))
    return db.execute(of_indexes.limit(1)).first() is not None


def _records(db: Database, query: Select[Any]) -> list[RunRecord]:
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def tasks_of(db: Database, run: RunRecord) -> list[TaskInstanceRecord]:
    """The run's task instances, by id. A run that has not begun has every task of its DAG, with no state."""
    if stored := instances(db, run.id):
        return stored
    task_ids = sorted(task.task_id for task in versions.load(db, run.version_id).graph.tasks)
    return [TaskInstanceRecord(task_id=task_id) for task_id in task_ids]
