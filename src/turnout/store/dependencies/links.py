"""What ties runs together: the XComs of core/task_links.py, and the reason that a run was made with."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import and_, select

from turnout.core.reasons import Reason
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.task_links import OTHER_RUNS_KEY, TaskOfRun
from turnout.store.db.database import Database
from turnout.store.tables import changes, runs, tasks, xcoms

_IS_ITS_TASK = and_(*(column == xcoms.c[column.name] for column in tasks.primary_key))
_UNFINISHED = [state for state in TaskState if not state.finished]
_MOST_WAITERS = 2000


class StoredLinks(NamedTuple):
    task: TaskKey
    state: TaskState
    # DAG code can write any value under the key.
    value: str


def find(
    db: Database, run: int, key: str, task_ids: Collection[str] | None, map_index: int | None, most: int
) -> list[StoredLinks]:
    """Those of tasks that have not succeeded come first."""
    query = select(xcoms.c.task_id, xcoms.c.map_index, tasks.c.state, xcoms.c.value)
    query = query.join_from(xcoms, tasks, _IS_ITS_TASK)
    query = query.where(xcoms.c.run == run, xcoms.c.key == key)
    if task_ids is not None:
        query = query.where(xcoms.c.task_id.in_(task_ids))
    if map_index is not None:
        query = query.where(xcoms.c.map_index == map_index)
    rows = db.execute(
        query.order_by(tasks.c.state == TaskState.SUCCESS, xcoms.c.task_id, xcoms.c.map_index).limit(most)
    )
    return [StoredLinks(TaskKey(task_id, index), state, value) for task_id, index, state, value in rows]


def waiters(db: Database, dag_id: str) -> list[tuple[TaskOfRun, str]]:
    """The waiting tasks whose other runs may be of this DAG, each with that XCom. It reads only runs that are going."""
    going = select(runs.c.id).where(runs.c.owner > "", runs.c.state == RunState.RUNNING)
    query = select(runs.c.dag_id, runs.c.run_id, xcoms.c.task_id, xcoms.c.map_index, xcoms.c.value)
    query = query.select_from(xcoms.join(tasks, _IS_ITS_TASK).join(runs, runs.c.id == xcoms.c.run))
    query = query.where(xcoms.c.run.in_(going.correlate(None)), xcoms.c.key == OTHER_RUNS_KEY)
    query = query.where(xcoms.c.value.contains(json.dumps(dag_id), autoescape=True), tasks.c.state.in_(_UNFINISHED))
    rows = db.execute(query.order_by(xcoms.c.run, xcoms.c.task_id, xcoms.c.map_index).limit(_MOST_WAITERS))
    return [(TaskOfRun(of, run_id, TaskKey(task_id, index)), value) for of, run_id, task_id, index, value in rows]


def first_reason(db: Database, run: int) -> Reason | None:
    """Why the run was made, which names the task that triggered it."""
    return db.execute(select(changes.c.reason).where(changes.c.run == run).order_by(changes.c.id).limit(1)).scalar()
