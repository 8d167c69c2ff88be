"""What a task keeps for its own later tries, such as the id of a job that it has submitted."""

import time

from sqlalchemy import ColumnElement, or_, select

from turnout.core.errors import UserError
from turnout.core.task_requests import GetTaskState, SetTaskState
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import task_state


def get(db: Database, request: GetTaskState) -> str | None:
    if not (run := runs.get(db, request.dag_id, request.run_id)):
        return None
    is_current = or_(task_state.c.expires_at.is_(None), task_state.c.expires_at > time.time())
    return db.execute(select(task_state.c.value).where(*_matching(run.id, request), is_current)).scalar()


def put(db: Database, change: SetTaskState) -> None:
    with db.transaction():
        if not (run := runs.get(db, change.dag_id, change.run_id)):
            raise UserError(f"{change.dag_id} has no run {change.run_id} to keep a task's state in.")
        if change.value is None:
            db.execute(task_state.delete().where(*_matching(run.id, change)))
        else:
            row = {"run": run.id, "key": change.key, "value": change.value, "expires_at": change.expires_at}
            db.execute(upsert(task_state), row | change.task._asdict())


def _matching(run: int, request: GetTaskState | SetTaskState) -> list[ColumnElement[bool]]:
    values = {"run": run, "key": request.key} | request.task._asdict()
    return [task_state.c[name] == value for name, value in values.items() if value is not None]
