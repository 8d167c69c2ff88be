"""Runs and task instances of all DAGs, the latest logical date first. A page begins after a key, not at an offset."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Select, Text, case, func, select, tuple_, type_coerce

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Resources
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, RunState, TaskKey, TaskState
from turnout.store import runs as stored_runs
from turnout.store.db.database import Database
from turnout.store.tables import IS_FAILED_TASK, runs, tasks, version_tasks

# Tasks have no index by state, pool or queue, since each index would slow every task. So a search for them reads this
# many runs, then the next, and says where it stopped if the page is still not full.
RUNS_READ = (60, 940, 4000)

_NEWEST_FIRST = runs.c.logical_date.desc(), runs.c.id.desc()


class Place(NamedTuple):
    """A place in a listing. With no task, it is after all tasks of the run."""

    logical_date: float
    run: int
    task: TaskKey | None = None


class Scope(NamedTuple):
    """Which runs are listed. The bounds are on the logical date, and `until` is excluded."""

    dag_ids: Collection[str] | None = None
    since: float | None = None
    until: float | None = None


class TaskFilter(NamedTuple):
    state: TaskState | None = None
    pool: str | None = None
    queue: str | None = None


class FoundTask(NamedTuple):
    run: RunRecord
    task: TaskInstanceRecord
    # None for a task that the run's version lacks.
    pool: str | None
    queue: str | None


def find_runs(
    db: Database, scope: Scope, state: RunState | None, after: Place | None, most: int
) -> tuple[list[RunRecord], Place | None]:
    """Returns a page, and where the next begins if there is one."""
    query = _runs(scope, after).with_only_columns(runs).where(*[runs.c.state == state] * bool(state))
    found = [RunRecord(**row) for row in db.execute(query.limit(most + 1)).mappings()]
    return found[:most], Place(found[most - 1].logical_date, found[most - 1].id) if len(found) > most else None


def find_tasks(
    db: Database, scope: Scope, wanted: TaskFilter, after: Place | None, most: int
) -> tuple[list[FoundTask], Place | None]:
    """Returns a page, and where the next begins if there may be one. A page that is not full may have a next."""
    found: list[FoundTask] = []
    for count in RUNS_READ:
        window = _runs(scope, after).where(*_may_have(wanted.state))
        found += _tasks_in(db, window.limit(count), wanted, after, most + 1 - len(found))
        if len(found) > most:
            run, task, *_ = found[most - 1]
            return found[:most], Place(run.logical_date, run.id, task.key)
        edge = db.execute(window.offset(count - 1).limit(2)).all()
        if len(edge) < 2:
            return found, None
        after = Place(edge[0].logical_date, edge[0].id)
    return found, after


def runs_by_id(db: Database, ids: Collection[int]) -> dict[int, RunRecord]:
    return {run.id: run for run in stored_runs.where(db, runs.c.id.in_(ids))} if ids else {}


def _runs(scope: Scope, after: Place | None) -> Select[Any]:
    query = select(runs.c.id, runs.c.logical_date).order_by(*_NEWEST_FIRST)
    if scope.dag_ids is not None:
        query = query.where(runs.c.dag_id.in_(scope.dag_ids))
    if scope.since is not None:
        query = query.where(runs.c.logical_date >= scope.since)
    if scope.until is not None:
        query = query.where(runs.c.logical_date < scope.until)
    if after:
        is_later = runs.c.id <= after.run if after.task else runs.c.id < after.run
        date = runs.c.logical_date
        query = query.where(date <= after.logical_date, (date < after.logical_date) | is_later)
    return query


def _may_have(state: TaskState | None) -> Iterator[ColumnElement[bool]]:
    """Leaves out the runs of which an index shows that they have no task in this state."""
    if state in FAILURES:
        yield runs.c.id.in_(select(tasks.c.run).where(IS_FAILED_TASK).correlate(None))
    elif state and not state.finished and state is not TaskState.PENDING:
        yield runs.c.state == RunState.RUNNING


def _tasks_in(
    db: Database, of_runs: Select[Any], wanted: TaskFilter, after: Place | None, most: int
) -> Iterator[FoundTask]:
    window = of_runs.add_columns(runs.c.version_id).subquery()
    is_its_spec = (version_tasks.c.version_id == window.c.version_id) & (version_tasks.c.task_id == tasks.c.task_id)
    query = select(tasks, version_tasks.c.pool, version_tasks.c.queue)
    query = query.join_from(window, tasks, tasks.c.run == window.c.id).outerjoin(version_tasks, is_its_spec)
    query = query.where(*[tasks.c.state == wanted.state] * bool(wanted.state))
    query = query.where(*(_claims(name, value) for name in ("pool", "queue") if (value := getattr(wanted, name))))
    if after and after.task:
        query = query.where((tasks.c.run != after.run) | (tuple_(tasks.c.task_id, tasks.c.map_index) > after.task))
    query = query.order_by(window.c.logical_date.desc(), window.c.id.desc(), tasks.c.task_id, tasks.c.map_index)
    rows = [dict(row) for row in db.execute(query.limit(most)).mappings()]
    by_id = runs_by_id(db, {row["run"] for row in rows})
    for row in rows:
        run, pool, queue, claim = by_id.get(row.pop("run")), row.pop("pool"), row.pop("queue"), row["claim"]
        if run:
            yield FoundTask(run, TaskInstanceRecord(**row), *((claim.pool, claim.queue) if claim else (pool, queue)))


def _claims(name: str, value: str) -> ColumnElement[bool]:
    """A try's own resources replace the task's. Their JSON leaves out a field that has its default."""
    own, is_default = type_coerce(tasks.c.claim, Text), value == getattr(Resources(), name)
    part = f'"{name}":' + ("" if is_default else msgspec.json.encode(value).decode())
    # LIKE would ignore case on SQLite.
    lacks_part = func.replace(own, part, "") == own
    return case((own.is_(None), version_tasks.c[name] == value), else_=lacks_part if is_default else ~lacks_part)
