"""Runs, tasks and XComs that meet a caller's conditions, in any order, a page at a time."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, Text, case, cast, false, func, literal, or_, select, type_coerce

from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, RunState, TaskKey, TaskState
from turnout.store import changes
from turnout.store import runs as stored_runs
from turnout.store.db.database import Database
from turnout.store.tables import IS_FAILED_TASK, index_names, runs, tasks, versions, xcoms

Column = ColumnElement[Any]

# Airflow stores a branch's decision as an XCom. Here it is the task's reason, and is listed as if it were one.
DECISION_KEY = "skipmixin_key"

_reason = type_coerce(tasks.c.reason, Text)
_xcoms = (
    select(xcoms.c.run, xcoms.c.task_id, xcoms.c.map_index, xcoms.c.key, xcoms.c.at)
    .union_all(
        select(tasks.c.run, tasks.c.task_id, tasks.c.map_index, literal(DECISION_KEY, Text), tasks.c.ended_at).where(
            tasks.c.state == TaskState.SUCCESS, _reason.contains('"how":"branch"') | _reason.contains('"skips":["')
        )
    )
    .subquery()
)

# The keys are the names that the REST API uses.
_OF_RUN: dict[str, Column] = {
    "id": runs.c.id,
    "dag_id": runs.c.dag_id,
    "run_id": runs.c.run_id,
    "dag_run_id": runs.c.run_id,
    "state": runs.c.state,
    "run_type": runs.c.run_type,
    "logical_date": runs.c.logical_date,
    "run_after": runs.c.run_after,
    "start_date": runs.c.started_at,
    "end_date": runs.c.ended_at,
    "duration": runs.c.ended_at - runs.c.started_at,
    "data_interval_start": runs.c.interval_start,
    "data_interval_end": runs.c.interval_end,
    "triggering_user_name": runs.c.user,
    "version_number": runs.c.version_id,
}
RUN_FIELDS = _OF_RUN | {"updated_at": changes.RUN_CHANGED_AT}
XCOM_FIELDS: dict[str, Column] = {name: _OF_RUN[name] for name in ("dag_id", "run_id", "logical_date", "run_after")} | {
    "task_id": _xcoms.c.task_id,
    "map_index": _xcoms.c.map_index,
    "key": _xcoms.c.key,
    "timestamp": _xcoms.c.at,
}
_IS_ITS_NAME = [column == tasks.c[column.name] for column in index_names.primary_key]
_INDEX_NAME = select(index_names.c.name).where(*_IS_ITS_NAME).scalar_subquery()
TASK_FIELDS: dict[str, Column] = _OF_RUN | {
    "rendered_map_index": func.coalesce(_INDEX_NAME, case((tasks.c.map_index >= 0, cast(tasks.c.map_index, Text)))),
    "task_id": tasks.c.task_id,
    "map_index": tasks.c.map_index,
    "try_number": tasks.c.try_number,
    "state": tasks.c.state,
    "start_date": tasks.c.started_at,
    "end_date": tasks.c.ended_at,
    "duration": tasks.c.ended_at - tasks.c.started_at,
    "updated_at": changes.TASK_CHANGED_AT,
}
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}

# The value of `like` and of `prefix` is a list of choices.
Comparison = Literal["in", "like", "prefix", "gt", "gte", "lt", "lte"]


class Condition(NamedTuple):
    field: str
    comparison: Comparison
    value: Any


class FoundXCom(NamedTuple):
    run: RunRecord
    task: TaskKey
    key: str
    at: float


@dataclass(frozen=True)
class Search:
    conditions: Sequence[Condition] = ()
    # The fields to sort by. A leading minus sorts in descending order.
    order: Sequence[str] = ()
    limit: int = 50
    offset: int = 0
    # Limits a search of tasks to these task ids, by version. None allows all tasks of a version.
    among: Mapping[int, frozenset[str] | None] | None = None


def find_runs(db: Database, search: Search) -> list[RunRecord]:
    query = paged(select(runs).where(*criteria(search, RUN_FIELDS)), search, RUN_FIELDS, [runs.c.id])
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def count_runs(db: Database, search: Search) -> int:
    return int(db.execute(select(func.count()).select_from(runs).where(*criteria(search, RUN_FIELDS))).scalar_one())


def find_tasks(db: Database, search: Search) -> list[tuple[RunRecord, TaskInstanceRecord]]:
    query = select(tasks).join(runs).where(*criteria(search, TASK_FIELDS))
    # Indexes without a name stay in the order of their numbers, which as text they would not.
    orders = TASK_FIELDS | {"rendered_map_index": _INDEX_NAME}
    query = paged(query, search, orders, [runs.c.id, tasks.c.task_id, tasks.c.map_index])
    rows = [dict(row) for row in db.execute(query).mappings()]
    by_id = {run.id: run for run in stored_runs.where(db, runs.c.id.in_({row["run"] for row in rows}))}
    return [(run, TaskInstanceRecord(**row)) for row in rows if (run := by_id.get(row.pop("run")))]


def count_tasks(db: Database, search: Search) -> int:
    query = select(func.count()).select_from(tasks.join(runs)).where(*criteria(search, TASK_FIELDS))
    return int(db.execute(query).scalar_one())


def runs_with_tasks(
    db: Database, dag_id: str, of_run: Sequence[Condition], states: Set[TaskState], task_ids: Collection[str] | None
) -> list[RunRecord]:
    """The runs that may have one of these tasks in one of these states, earliest date first. No states means all runs.

    A search for failures, or for tasks that are under way, reads no run that succeeded without any.
    """
    named = [] if task_ids is None else [tasks.c.task_id.in_(task_ids)]
    # A task that was skipped after it began may have been interrupted, which counts as a failure.
    was_interrupted = (tasks.c.state == TaskState.SKIPPED) & tasks.c.started_at.is_not(None)
    is_wanted = tasks.c.state.in_(states) | (was_interrupted if states >= FAILURES else false())
    has_task = select(tasks.c.run).where(tasks.c.run == runs.c.id, is_wanted, *named).exists()
    chosen = [runs.c.dag_id == dag_id, *[has_task] * bool(states)]
    if states and states.isdisjoint({TaskState.SUCCESS, TaskState.SKIPPED}):
        unsuccessful = [state for state in RunState if state is not RunState.SUCCESS]
        ids = select(runs.c.id).where(*chosen, runs.c.state.in_(unsuccessful)).correlate(None)
        dag_of_task = select(runs.c.dag_id).where(runs.c.id == tasks.c.run).correlate(tasks).scalar_subquery()
        failed = select(tasks.c.run).where(IS_FAILED_TASK, dag_of_task == dag_id, tasks.c.state.in_(states), *named)
        chosen = [runs.c.id.in_(ids if states.isdisjoint(FAILURES) else ids.union_all(failed))]
    query = select(runs).where(*chosen, *criteria(Search(of_run), RUN_FIELDS)).order_by(runs.c.logical_date, runs.c.id)
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def dags_with_run(db: Database, conditions: Sequence[Condition]) -> set[str]:
    return set(db.execute(select(runs.c.dag_id).distinct().where(*criteria(Search(conditions), RUN_FIELDS))).scalars())


def find_xcoms(db: Database, search: Search) -> tuple[list[FoundXCom], int]:
    """Returns a page of XComs, and the total count."""
    query = select(_xcoms).join(runs, runs.c.id == _xcoms.c.run).where(*criteria(search, XCOM_FIELDS))
    of_run = Search([each for each in search.conditions if each.field in ("dag_id", "run_id")])
    if len(only := db.execute(select(runs.c.id).where(*criteria(of_run, RUN_FIELDS)).limit(2)).scalars().all()) < 2:
        # A database looks up a union by index only when it is given a constant.
        query = query.where(_xcoms.c.run.in_(only))
    total = db.execute(select(func.count()).select_from(query.subquery())).scalar_one()
    unique: list[Column] = [_xcoms.c.run, _xcoms.c.task_id, _xcoms.c.map_index, _xcoms.c.key]
    rows = db.execute(paged(query, search, XCOM_FIELDS, unique)).all()
    by_id = {run.id: run for run in stored_runs.where(db, runs.c.id.in_({row.run for row in rows}))}
    found = [FoundXCom(by_id[run], TaskKey(*task), key, at) for run, *task, key, at in rows if run in by_id]
    return found, int(total)


def version_ids(db: Database, dag_ids: Collection[str] | None) -> list[int]:
    query = select(versions.c.id)
    return list(db.execute(query.where(versions.c.dag_id.in_(dag_ids)) if dag_ids else query).scalars())


def criteria(search: Search, fields: Mapping[str, Column]) -> Iterator[Column]:
    for name, comparison, value in search.conditions:
        if comparison == "in":
            yield fields[name].in_(value)
        elif comparison == "like":
            yield or_(*(fields[name].ilike(f"%{each}%".replace("\\", "\\\\"), escape="\\") for each in value))
        elif comparison == "prefix":
            yield or_(*(func.substr(fields[name], 1, len(each)) == each for each in value))
        else:
            yield _COMPARISONS[comparison](fields[name], value)
    if search.among is not None:
        alike: dict[frozenset[str] | None, list[int]] = {}
        for version_id, task_ids in search.among.items():
            alike.setdefault(task_ids, []).append(version_id)
        whole = [runs.c.version_id.in_(ids) for named, ids in alike.items() if named is None]
        some = [runs.c.version_id.in_(ids) & tasks.c.task_id.in_(named) for named, ids in alike.items() if named]
        yield or_(false(), *whole, *some)


def paged(query: Select[Any], search: Search, fields: Mapping[str, Column], unique: list[Column]) -> Select[Any]:
    order = [_ordered(fields[name.removeprefix("-")], name.startswith("-")) for name in search.order]
    # Ties go the same way as the last field, so that an index can serve the whole order.
    descends = bool(search.order) and search.order[-1].startswith("-")
    ties = [column.desc() if descends else column for column in unique]
    return query.order_by(*order, *ties).limit(search.limit).offset(search.offset)


def _ordered(column: Column, descends: bool) -> Column:
    """Sorts NULL as the greatest value, which is PostgreSQL's default but not SQLite's."""
    if not getattr(column, "nullable", True):
        return column.desc() if descends else column
    return column.desc().nulls_first() if descends else column.nulls_last()
