"""Runs and tasks that meet a caller's conditions, in any order, a page at a time."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, false, func, or_, select

from turnout.core.events import Instance
from turnout.core.records import RunRecord
from turnout.store import runs as stored_runs
from turnout.store.database import Database
from turnout.store.tables import runs, tasks, versions

Column = ColumnElement[Any]

# By the names that the REST API gives them.
RUN_FIELDS: dict[str, Column] = {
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
}
TASK_FIELDS: dict[str, Column] = RUN_FIELDS | {
    "task_id": tasks.c.task_id,
    "map_index": tasks.c.map_index,
    "try_number": tasks.c.try_number,
    "state": tasks.c.state,
    "start_date": tasks.c.started_at,
    "end_date": tasks.c.ended_at,
    "duration": tasks.c.ended_at - tasks.c.started_at,
}
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}

Comparison = Literal["in", "like", "gt", "gte", "lt", "lte"]


class Condition(NamedTuple):
    field: str
    comparison: Comparison
    value: Any


@dataclass(frozen=True)
class Search:
    conditions: Sequence[Condition] = ()
    # Fields, each with a minus before it to descend.
    order: Sequence[str] = ()
    limit: int = 50
    offset: int = 0
    # Of tasks: only these, as the ids of the tasks that count in each version. None stands for all of a version's.
    among: Mapping[int, frozenset[str] | None] | None = None


def find_runs(db: Database, search: Search) -> list[RunRecord]:
    query = _paged(select(runs).where(*_where(search, RUN_FIELDS)), search, RUN_FIELDS, [runs.c.id])
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def count_runs(db: Database, search: Search) -> int:
    return int(db.execute(select(func.count()).select_from(runs).where(*_where(search, RUN_FIELDS))).scalar_one())


def find_tasks(db: Database, search: Search) -> list[tuple[RunRecord, Instance]]:
    query = select(tasks).join(runs).where(*_where(search, TASK_FIELDS))
    query = _paged(query, search, TASK_FIELDS, [runs.c.id, tasks.c.task_id, tasks.c.map_index])
    rows = [dict(row) for row in db.execute(query).mappings()]
    by_id = {run.id: run for run in stored_runs.where(db, runs.c.id.in_({row["run"] for row in rows}))}
    return [(run, Instance(**row)) for row in rows if (run := by_id.get(row.pop("run")))]


def count_tasks(db: Database, search: Search) -> int:
    query = select(func.count()).select_from(tasks.join(runs)).where(*_where(search, TASK_FIELDS))
    return int(db.execute(query).scalar_one())


def version_ids(db: Database, dag_ids: Collection[str] | None) -> list[int]:
    query = select(versions.c.id)
    return list(db.execute(query.where(versions.c.dag_id.in_(dag_ids)) if dag_ids else query).scalars())


def _where(search: Search, fields: Mapping[str, Column]) -> Iterator[Column]:
    for name, comparison, value in search.conditions:
        if comparison == "in":
            yield fields[name].in_(value)
        elif comparison == "like":
            yield fields[name].ilike(f"%{value}%")
        else:
            yield _COMPARISONS[comparison](fields[name], value)
    if search.among is not None:
        alike: dict[frozenset[str] | None, list[int]] = {}
        for version_id, task_ids in search.among.items():
            alike.setdefault(task_ids, []).append(version_id)
        yield or_(
            false(),
            *(
                runs.c.version_id.in_(ids) & tasks.c.task_id.in_(named) if named else runs.c.version_id.in_(ids)
                for named, ids in alike.items()
                if named is None or named
            ),
        )


def _paged(query: Select[Any], search: Search, fields: Mapping[str, Column], unique: list[Column]) -> Select[Any]:
    order = [fields[name[1:]].desc() if name.startswith("-") else fields[name] for name in search.order]
    # Ties go the same way as the last field, so that an index can serve the whole order.
    descends = bool(search.order) and search.order[-1].startswith("-")
    ties = [column.desc() if descends else column for column in unique]
    return query.order_by(*order, *ties).limit(search.limit).offset(search.offset)
