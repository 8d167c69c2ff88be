"""The change log: a row for each change of a run's or a task instance's state, with its reason, in order."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Row, bindparam, case, func, select

from turnout.core.events import Change
from turnout.core.records import RunRecord
from turnout.core.states import FINISHED, LAUNCHED, RunState, TaskKey, TaskState
from turnout.store.db.database import Database
from turnout.store.tables import changes, runs, tasks

_IS_OF_RUN = changes.c.task_id.is_(None)

INSERT, INSERTED_COLUMNS = changes.insert(), set(changes.c.keys()) - {"id"}
NEWEST_ID = select(func.max(changes.c.id))
# When a run last changed its own state. It is a subquery for a query on runs.
RUN_CHANGED_AT = select(func.max(changes.c.at)).where(changes.c.run == runs.c.id, _IS_OF_RUN).scalar_subquery()
# The same for a task, in a query on tasks and their runs. Only a task that has not ended costs a search of the log.
TASK_CHANGED_AT = func.coalesce(
    case((tasks.c.state.in_(FINISHED), tasks.c.ended_at)),
    select(func.max(changes.c.at))
    .where(*(changes.c[name] == tasks.c[name] for name in ("run", "task_id", "map_index")))
    .scalar_subquery(),
    runs.c.queued_at,
)
_NEWEST_ID_BY_RUN = select(NEWEST_ID.where(changes.c.run == runs.c.id).scalar_subquery()).where(
    runs.c.id.in_(bindparam("ids", expanding=True))
)


def to_row(run: RunRecord, change: Change) -> dict[str, Any]:
    """The parameters of `INSERT`."""
    task_id, map_index = change.key or (None, None)
    row = {"try_number": change.try_number, "state": change.state, "reason": change.reason, "at": change.at}
    version_id = run.version_id if change.key and change.state in LAUNCHED else None
    return row | {"run": run.id, "task_id": task_id, "map_index": map_index, "version_id": version_id}


def of_run(db: Database, run: int, task_ids: Collection[str] | None = None) -> list[Change]:
    """The changes of a run and of the instances of these tasks, or of all, oldest first."""
    query = select(changes).where(changes.c.run == run).order_by(changes.c.id)
    query = query if task_ids is None else query.where(_IS_OF_RUN | changes.c.task_id.in_(task_ids))
    return list(map(from_row, db.execute(query)))


def of_task(db: Database, run: int, key: TaskKey) -> list[Change]:
    is_of_task = changes.c.run == run, changes.c.task_id == key.task_id, changes.c.map_index == key.map_index
    return list(map(from_row, db.execute(select(changes).where(*is_of_task).order_by(changes.c.id))))


def since(db: Database, cursor: int | None) -> tuple[int, dict[tuple[bool, str], int]]:
    """Returns the next cursor, and counts the changes after this one by whether they are a run's and by state.

    A cursor is the id of the last change that the caller has seen. None starts at the end of the log.
    """
    newest = db.execute(NEWEST_ID).scalar() or 0
    query = select(_IS_OF_RUN, changes.c.state, func.count()).group_by(_IS_OF_RUN, changes.c.state)
    rows = db.execute(query.where(changes.c.id > (newest if cursor is None else cursor), changes.c.id <= newest))
    return newest, {(bool(is_of_run), state): count for is_of_run, state, count in rows}


def newest_ids(db: Database, run_ids: Collection[int]) -> list[int]:
    """The id of each run's newest change, sorted."""
    return sorted(each or 0 for each in db.execute(_NEWEST_ID_BY_RUN, {"ids": list(run_ids)}).scalars())


def runs_of(db: Database, change_ids: Collection[int]) -> set[int]:
    """The runs that these changes belong to."""
    if not (wanted := set(change_ids)):
        return set()
    query = select(changes.c.id, changes.c.run).where(changes.c.id.between(min(wanted), max(wanted)))
    return {run for change, run in db.execute(query) if change in wanted}


def from_row(row: Row[Any]) -> Change:
    if row.task_id is None:
        return Change(None, 0, RunState(row.state), row.reason, row.at)
    return Change(
        TaskKey(row.task_id, row.map_index), row.try_number, TaskState(row.state), row.reason, row.at, row.version_id
    )
