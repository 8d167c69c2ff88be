"""What ties runs together: the XComs of core/task_links.py, and the reason that a run was made with."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import and_, select

from turnout.core.reasons import Reason
from turnout.core.states import TaskKey, TaskState
from turnout.store.db.database import Database
from turnout.store.tables import changes, tasks, xcoms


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
    query = query.join_from(xcoms, tasks, and_(*(column == xcoms.c[column.name] for column in tasks.primary_key)))
    query = query.where(xcoms.c.run == run, xcoms.c.key == key)
    if task_ids is not None:
        query = query.where(xcoms.c.task_id.in_(task_ids))
    if map_index is not None:
        query = query.where(xcoms.c.map_index == map_index)
    rows = db.execute(
        query.order_by(tasks.c.state == TaskState.SUCCESS, xcoms.c.task_id, xcoms.c.map_index).limit(most)
    )
    return [StoredLinks(TaskKey(task_id, index), state, value) for task_id, index, state, value in rows]


def first_reason(db: Database, run: int) -> Reason | None:
    """Why the run was made, which names the task that triggered it."""
    return db.execute(select(changes.c.reason).where(changes.c.run == run).order_by(changes.c.id).limit(1)).scalar()
