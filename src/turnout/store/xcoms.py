"""The values that tasks leave for each other. The journal writes most of them."""

from functools import cache
from typing import Any

from sqlalchemy import Select, bindparam, select

from turnout.core.questions import PullXComs, PushXCom
from turnout.core.records import XComRecord
from turnout.core.states import TaskKey
from turnout.core.values import RETURN_KEY
from turnout.store.database import Database, upsert
from turnout.store.tables import runs, xcoms


def pull(db: Database, question: PullXComs) -> list[XComRecord]:
    query = _pull_query(
        question.task_ids is not None,
        question.key is not None,
        question.map_indexes is not None,
        question.include_prior_dates,
    )
    parameters = {name: getattr(question, name) for name in ("dag_id", "run_id", "task_ids", "key", "map_indexes")}
    return [XComRecord(*row) for row in db.execute(query, parameters)]


@cache
def _pull_query(by_task: bool, by_key: bool, by_index: bool, prior_dates: bool) -> Select[Any]:
    """Nearly every task pulls, and building a query costs more than running it."""
    query = select(xcoms.c.task_id, xcoms.c.map_index, xcoms.c.key, xcoms.c.value).join(runs)
    query = query.where(runs.c.dag_id == bindparam("dag_id")).order_by(runs.c.logical_date, xcoms.c.at)
    if prior_dates:
        own = runs.alias()
        date = select(own.c.logical_date).where(
            own.c.dag_id == bindparam("dag_id"), own.c.run_id == bindparam("run_id")
        )
        query = query.where(runs.c.logical_date <= date.scalar_subquery())
    else:
        query = query.where(runs.c.run_id == bindparam("run_id"))
    if by_task:
        query = query.where(xcoms.c.task_id.in_(bindparam("task_ids", expanding=True)))
    if by_key:
        query = query.where(xcoms.c.key == bindparam("key"))
    if by_index:
        query = query.where(xcoms.c.map_index.in_(bindparam("map_indexes", expanding=True)))
    return query


def push(db: Database, run: int, pushed: PushXCom, now: float) -> None:
    """For a task whose run is in another process's journal."""
    db.execute(upsert(xcoms), {"run": run, "key": pushed.key, "value": pushed.value, "at": now} | pushed.task._asdict())


def return_values(db: Database, run: int, task_id: str | None = None) -> dict[TaskKey, str]:
    """In order of task and index."""
    query = select(xcoms.c.task_id, xcoms.c.map_index, xcoms.c.value).where(
        xcoms.c.run == run, xcoms.c.key == RETURN_KEY
    )
    if task_id is not None:
        query = query.where(xcoms.c.task_id == task_id)
    rows = db.execute(query.order_by(xcoms.c.task_id, xcoms.c.map_index))
    return {TaskKey(task, index): value for task, index, value in rows}
