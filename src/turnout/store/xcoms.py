"""XComs. Most are written by WriteBatch, together with their task's change of state."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, bindparam, case, exists, func, literal_column, select

from turnout.core import task_links
from turnout.core.records import XComRecord
from turnout.core.states import TaskKey
from turnout.core.task_requests import MOST_AMONG_MANY, MOST_THROUGH_SUPERVISOR, PullXComs, PushXCom
from turnout.core.values import RETURN_KEY
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import runs, xcoms


def pull(db: Database, request: PullXComs) -> list[XComRecord]:
    """With prior dates, each task's values are those of the latest run that has any."""
    filters = (each is not None for each in (request.task_ids, request.key, request.map_indexes))
    query = _pull_query(*filters, request.include_prior_dates, request.omits_large and db.connection.dialect.name)
    parameters = {name: getattr(request, name) for name in ("dag_id", "run_id", "key", "map_indexes", "most_bytes")}
    one_by_one = request.include_prior_dates and request.task_ids
    groups = [(task_id,) for task_id in request.task_ids or ()] if one_by_one else [request.task_ids]
    return [XComRecord(*row) for task_ids in groups for row in db.execute(query, parameters | {"task_ids": task_ids})]


@cache
def _pull_query(
    by_task: bool, by_key: bool, by_index: bool, prior_dates: bool, omitting: str | bool
) -> Select[*tuple[Any, ...]]:
    """The query is cached, since nearly every task pulls, and building it costs more than running it."""

    def matching(table: FromClause) -> list[ColumnElement[bool]]:
        filters = [
            (by_task, table.c.task_id.in_(bindparam("task_ids", expanding=True))),
            (by_key, table.c.key == bindparam("key")),
            # A pull of any key must not get what Turnout itself has left.
            (not by_key, table.c.key.not_in(task_links.KEYS)),
            (by_index, table.c.map_index.in_(bindparam("map_indexes", expanding=True))),
        ]
        return [condition for applies, condition in filters if applies]

    run = select(runs.c.id).where(runs.c.dag_id == bindparam("dag_id"), runs.c.run_id == bindparam("run_id"))
    if prior_dates:
        earlier, theirs = runs.alias(), xcoms.alias()
        date = run.with_only_columns(runs.c.logical_date).scalar_subquery()
        has_value = exists().where(theirs.c.run == earlier.c.id, *matching(theirs))
        run = select(earlier.c.id).where(earlier.c.dag_id == bindparam("dag_id"), earlier.c.logical_date <= date)
        run = run.where(has_value).order_by(earlier.c.logical_date.desc(), earlier.c.id.desc()).limit(1)
    query = select(xcoms.c.task_id, xcoms.c.map_index, xcoms.c.key, _unless_large(omitting))
    return query.where(xcoms.c.run == run.scalar_subquery(), *matching(xcoms)).order_by(xcoms.c.at)


def _unless_large(dialect: str | bool) -> ColumnElement[str]:
    """The value or, if a dialect is given and the value is large, an empty text."""
    in_sqlite = func.stored_bytes(xcoms.name, xcoms.c.value.name, literal_column(f"{xcoms.name}.rowid"))
    # Neither reads the value.
    size = func.octet_length(xcoms.c.value) if dialect == "postgresql" else in_sqlite
    return (
        case((size <= bindparam("most_bytes", MOST_AMONG_MANY), xcoms.c.value), else_="") if dialect else xcoms.c.value
    )


def push(db: Database, run: int, pushed: PushXCom, now: float) -> None:
    """Writes at once, for a task whose run is driven by another process."""
    db.execute(upsert(xcoms), {"run": run, "key": pushed.key, "value": pushed.value, "at": now} | pushed.task._asdict())


def delete(db: Database, keys: Iterable[tuple[int, TaskKey, str]]) -> None:
    """Each key is (run, task, XCom key). Call it in a transaction."""
    statement = xcoms.delete().where(*(column == bindparam(column.name) for column in xcoms.primary_key))
    db.execute_prepared(db.prepare(statement), ({"run": run, "key": key} | task._asdict() for run, task, key in keys))


def return_values(
    db: Database, run: int, task_id: str | None = None, *, omits_large: bool = False
) -> dict[TaskKey, str]:
    """The tasks' return values, in order of task and index."""
    query = select(xcoms.c.task_id, xcoms.c.map_index, _unless_large(omits_large and db.connection.dialect.name))
    query = query.where(xcoms.c.run == run, xcoms.c.key == RETURN_KEY)
    if task_id is not None:
        query = query.where(xcoms.c.task_id == task_id)
    rows = db.execute(query.order_by(xcoms.c.task_id, xcoms.c.map_index))
    return {TaskKey(task, index): value for task, index, value in rows}


def return_value(db: Database, run: int, task: TaskKey, *, omits_large: bool = False) -> str | None:
    of_task = xcoms.c.run == run, xcoms.c.task_id == task.task_id, xcoms.c.map_index == task.map_index
    query = select(_unless_large(omits_large and db.connection.dialect.name)).where(*of_task, xcoms.c.key == RETURN_KEY)
    return db.execute(query, {"most_bytes": MOST_THROUGH_SUPERVISOR}).scalar()
