"""Assignments: launches of tasks on workers. A message names one, and the first worker to claim it runs it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, exists, func, or_, select

from turnout.core.states import TaskKey, TaskState
from turnout.store.cluster.leases import NOW
from turnout.store.db.database import Database
from turnout.store.tables import assignments, leases, runs, tasks

_CHANNEL = ".tickets"


class Assignment(NamedTuple):
    id: str
    task_id: str
    map_index: int
    launch: int
    queue: str
    hostname: str | None = None
    granted_at: float | None = None
    # The encoded TaskResult.
    report: bytes | None = None
    # Whether the process gave no result, so that this one was written for it.
    is_lost: bool = False
    # Whether its process is gone, or will never start.
    is_over: bool = False

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.task_id, self.map_index)


def channel_of(owner: str) -> str:
    """The channel on which the owner is notified of changes to its assignments."""
    return owner + _CHANNEL


_COLUMNS = [assignments.c[name] for name in Assignment._fields]
_IS_IT = assignments.c.id == bindparam("assignment")
_IS_HELD = (assignments.c.worker == bindparam("holder")) & ~assignments.c.is_over
_TELL_OWNER = func.pg_notify(assignments.c.owner + _CHANNEL, "")
_SHOWS_AS_QUEUED = exists().where(
    *(tasks.c[name] == assignments.c[name] for name in ("run", "task_id", "map_index")),
    tasks.c.state == TaskState.QUEUED,
)
_IS_UPDATED = or_(
    assignments.c.is_over, assignments.c.report.is_not(None), and_(assignments.c.worker.is_not(None), _SHOWS_AS_QUEUED)
)
_UPDATED = select(*_COLUMNS).where(assignments.c.owner == bindparam("holder"), _IS_UPDATED)
# A worker may claim again, since after a broken connection it cannot know whether its first claim was stored.
_CLAIM = (
    assignments.update()
    .where(
        _IS_IT, ~assignments.c.is_over, func.coalesce(assignments.c.worker, bindparam("holder")) == bindparam("holder")
    )
    .values(worker=bindparam("holder"))
    .returning(assignments.c.order)
)
_STORE_RESULT = assignments.update().where(_IS_IT, _IS_HELD).returning(_TELL_OWNER)
_ANNOUNCE = select(_TELL_OWNER).where(_IS_HELD)
_ADD, _REMOVE = assignments.insert(), assignments.delete().where(_IS_IT)


def add(db: Database, assignment: Assignment, run: int, owner: str, payload: bytes) -> None:
    db.write(_ADD, assignment._asdict() | {"run": run, "owner": owner, "order": payload, "must_stop": False})


def remove(db: Database, assignment_id: str) -> None:
    db.write(_REMOVE, {"assignment": assignment_id})


def take(db: Database, run: int, owner: str) -> list[Assignment]:
    query = assignments.update().where(assignments.c.run == run).values(owner=owner).returning(*_COLUMNS)
    return [Assignment(*row) for row in db.execute(query)]


def updated(db: Database, owner: str) -> list[Assignment]:
    return [Assignment(*row) for row in db.fetch(_UPDATED, {"holder": owner})]


def holders(db: Database) -> dict[str, tuple[str, str | None]]:
    """The owner and the worker of every assignment."""
    rows = db.execute(select(assignments.c.id, assignments.c.owner, assignments.c.worker))
    return {assignment_id: (owner, worker) for assignment_id, owner, worker in rows}


def stop(db: Database, run: int, key: TaskKey, launch: int) -> None:
    of_task = assignments.c.run == run, assignments.c.task_id == key.task_id, assignments.c.map_index == key.map_index
    _stop_where(db, and_(*of_task, assignments.c.launch == launch))


def sweep(db: Database) -> None:
    """Stops, and later deletes, the assignments whose run has ended and whose owner is gone."""
    is_stray = and_(
        ~exists().where(leases.c.owner == assignments.c.owner),
        exists().where(runs.c.id == assignments.c.run, runs.c.owner.is_(None)),
    )
    _stop_where(db, and_(is_stray, assignments.c.report.is_(None), ~assignments.c.must_stop))
    db.execute(assignments.delete().where(is_stray, assignments.c.is_over))


def _stop_where(db: Database, condition: ColumnElement[bool]) -> None:
    is_over = or_(assignments.c.is_over, assignments.c.worker.is_(None))
    query = assignments.update().where(condition).values(must_stop=True, is_over=is_over)
    db.execute(query.returning(func.pg_notify(func.coalesce(assignments.c.worker, assignments.c.owner + _CHANNEL), "")))


def abandoned(db: Database) -> list[tuple[str, str]]:
    """The workers, by id and name, that hold assignments but no current lease."""
    query = select(assignments.c.worker, assignments.c.hostname).distinct().where(_is_abandoned())
    return [(worker, hostname) for worker, hostname in db.execute(query)]


def mark_lost(db: Database, worker: str, result: bytes) -> None:
    outcome = {
        "is_over": True,
        "is_lost": assignments.c.report.is_(None),
        "report": func.coalesce(assignments.c.report, result),
    }
    query = assignments.update().where(assignments.c.worker == worker, _is_abandoned()).values(outcome)
    db.execute(query.returning(_TELL_OWNER))


def withdraw(db: Database, assignment_id: str, result: bytes) -> None:
    """Ends an assignment with this result, unless a worker has claimed it meanwhile."""
    query = assignments.update().where(_IS_IT, assignments.c.worker.is_(None), ~assignments.c.is_over)
    outcome = {"is_over": True, "is_lost": True, "report": result}
    db.execute(query.values(outcome).returning(_TELL_OWNER), {"assignment": assignment_id})


def _is_abandoned() -> ColumnElement[bool]:
    has_lease = exists().where(leases.c.owner == assignments.c.worker, leases.c.expires_at > NOW)
    return and_(assignments.c.worker.is_not(None), ~assignments.c.is_over, ~has_lease)


def claim(db: Database, assignment_id: str, worker: str, hostname: str, now: float) -> bytes | None:
    """Returns the payload, unless another worker has claimed the assignment or it has been withdrawn."""
    row = {"assignment": assignment_id, "holder": worker, "hostname": hostname, "granted_at": now}
    return next((payload for (payload,) in db.fetch(_CLAIM, row)), None)


def announce(db: Database, worker: str) -> None:
    """Notifies the owners of all that the worker has claimed."""
    db.execute(_ANNOUNCE, {"holder": worker})


def store_result(db: Database, assignment_id: str, worker: str, result: bytes, *, is_lost: bool, is_over: bool) -> None:
    db.write(
        _STORE_RESULT,
        {"assignment": assignment_id, "holder": worker, "report": result, "is_lost": is_lost, "is_over": is_over},
    )


def unwanted(db: Database, worker: str, held: Collection[str]) -> set[str]:
    """Which of a worker's assignments it must stop: they were stopped, marked as lost, or deleted with their run."""
    wanted = db.execute(
        select(assignments.c.id).where(_IS_HELD, ~assignments.c.must_stop), {"holder": worker}
    ).scalars()
    return set(held) - set(wanted)
