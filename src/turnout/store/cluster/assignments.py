"""Tickets: launches of tasks on workers. A message names one, and the first worker to ask for it is granted it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, exists, func, or_, select

from turnout.core.states import TaskKey, TaskState
from turnout.store.cluster.leases import NOW
from turnout.store.db.database import Database
from turnout.store.tables import leases, runs, tasks, tickets

_NEWS = ".tickets"


class Assignment(NamedTuple):
    id: str
    task_id: str
    map_index: int
    launch: int
    queue: str
    hostname: str | None = None
    granted_at: float | None = None
    report: bytes | None = None
    # Whether the report is in the name of a process that made none.
    is_lost: bool = False
    # Whether its process is gone, or will never be.
    is_over: bool = False

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.task_id, self.map_index)


def news_for(owner: str) -> str:
    """The name under which the owner is told of its tickets."""
    return owner + _NEWS


_COLUMNS = [tickets.c[name] for name in Assignment._fields]
_IS_IT = tickets.c.id == bindparam("ticket")
_IS_HELD = (tickets.c.worker == bindparam("holder")) & ~tickets.c.is_over
_TELL_OWNER = func.pg_notify(tickets.c.owner + _NEWS, "")
_SHOWS_AS_QUEUED = exists().where(
    *(tasks.c[name] == tickets.c[name] for name in ("run", "task_id", "map_index")), tasks.c.state == TaskState.QUEUED
)
_HAS_NEWS = or_(tickets.c.is_over, tickets.c.report.is_not(None), and_(tickets.c.worker.is_not(None), _SHOWS_AS_QUEUED))
_WITH_NEWS = select(*_COLUMNS).where(tickets.c.owner == bindparam("holder"), _HAS_NEWS)
# A worker may ask again, since it cannot know whether a broken connection had carried its first request.
_GRANT = (
    tickets.update()
    .where(_IS_IT, ~tickets.c.is_over, func.coalesce(tickets.c.worker, bindparam("holder")) == bindparam("holder"))
    .values(worker=bindparam("holder"))
    .returning(tickets.c.order)
)
_REPORT = tickets.update().where(_IS_IT, _IS_HELD).returning(_TELL_OWNER)
_ANNOUNCE = select(_TELL_OWNER).where(_IS_HELD)
_ADD, _REMOVE = tickets.insert(), tickets.delete().where(_IS_IT)


def add(db: Database, ticket: Assignment, run: int, owner: str, order: bytes) -> None:
    db.execute(_ADD, ticket._asdict() | {"run": run, "owner": owner, "order": order, "must_stop": False})


def remove(db: Database, ticket_id: str) -> None:
    db.execute(_REMOVE, {"ticket": ticket_id})


def take(db: Database, run: int, owner: str) -> list[Assignment]:
    query = tickets.update().where(tickets.c.run == run).values(owner=owner).returning(*_COLUMNS)
    return [Assignment(*row) for row in db.execute(query)]


def with_news(db: Database, owner: str) -> list[Assignment]:
    return [Assignment(*row) for row in db.execute(_WITH_NEWS, {"holder": owner})]


def holders(db: Database) -> dict[str, tuple[str, str | None]]:
    """The owner and the worker of every ticket."""
    rows = db.execute(select(tickets.c.id, tickets.c.owner, tickets.c.worker))
    return {ticket_id: (owner, worker) for ticket_id, owner, worker in rows}


def stop(db: Database, run: int, key: TaskKey, launch: int) -> None:
    of_task = tickets.c.run == run, tickets.c.task_id == key.task_id, tickets.c.map_index == key.map_index
    _stop_where(db, and_(*of_task, tickets.c.launch == launch))


def sweep(db: Database) -> None:
    """Those that nobody is waiting for, since their run has ended and their owner is gone."""
    is_stray = and_(
        ~exists().where(leases.c.owner == tickets.c.owner),
        exists().where(runs.c.id == tickets.c.run, runs.c.owner.is_(None)),
    )
    _stop_where(db, and_(is_stray, tickets.c.report.is_(None), ~tickets.c.must_stop))
    db.execute(tickets.delete().where(is_stray, tickets.c.is_over))


def _stop_where(db: Database, condition: ColumnElement[bool]) -> None:
    is_over = or_(tickets.c.is_over, tickets.c.worker.is_(None))
    query = tickets.update().where(condition).values(must_stop=True, is_over=is_over)
    db.execute(query.returning(func.pg_notify(func.coalesce(tickets.c.worker, tickets.c.owner + _NEWS), "")))


def abandoned(db: Database) -> list[tuple[str, str]]:
    """The workers, by id and name, that hold tickets but no current lease."""
    query = select(tickets.c.worker, tickets.c.hostname).distinct().where(_is_abandoned())
    return [(worker, hostname) for worker, hostname in db.execute(query)]


def write_off(db: Database, worker: str, report: bytes) -> None:
    outcome = {
        "is_over": True,
        "is_lost": tickets.c.report.is_(None),
        "report": func.coalesce(tickets.c.report, report),
    }
    query = tickets.update().where(tickets.c.worker == worker, _is_abandoned()).values(outcome)
    db.execute(query.returning(_TELL_OWNER))


def _is_abandoned() -> ColumnElement[bool]:
    has_lease = exists().where(leases.c.owner == tickets.c.worker, leases.c.expires_at > NOW)
    return and_(tickets.c.worker.is_not(None), ~tickets.c.is_over, ~has_lease)


def claim(db: Database, ticket_id: str, worker: str, hostname: str, now: float) -> bytes | None:
    """Its order, unless it is another worker's, or has been withdrawn."""
    row = {"ticket": ticket_id, "holder": worker, "hostname": hostname, "granted_at": now}
    return db.execute(_GRANT, row).scalar()


def announce(db: Database, worker: str) -> None:
    db.execute(_ANNOUNCE, {"holder": worker})


def report(db: Database, ticket_id: str, worker: str, report: bytes, *, is_lost: bool, is_over: bool) -> None:
    db.execute(
        _REPORT, {"ticket": ticket_id, "holder": worker, "report": report, "is_lost": is_lost, "is_over": is_over}
    )


def unwanted(db: Database, worker: str, held: Collection[str]) -> set[str]:
    """Of those that a worker holds: the ones to stop, the ones written off, and the ones deleted with their run."""
    wanted = db.execute(select(tickets.c.id).where(_IS_HELD, ~tickets.c.must_stop), {"holder": worker}).scalars()
    return set(held) - set(wanted)
