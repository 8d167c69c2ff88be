"""Which process owns each run, which runs wait for a scheduler, and users' requests to the owners."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from turnout.core.events import OwedCallback, Refused, Request
from turnout.core.graph import Timing
from turnout.core.records import SCHEDULER, Owner, RunRecord
from turnout.core.states import RunState
from turnout.store import backfills, dags
from turnout.store import runs as stored_runs
from turnout.store.db.database import Database
from turnout.store.tables import requests, runs

_UNFINISHED = runs.c.state.in_([RunState.QUEUED, RunState.RUNNING])
_WAITING = (runs.c.owner == SCHEDULER) & (runs.c.state == RunState.QUEUED)


class RunQueue(NamedTuple):
    """The runs that share one max_active_runs: those of a backfill, or all others of a DAG."""

    dag_id: str
    backfill_id: int | None = None

    def condition(self) -> ColumnElement[bool]:
        return (runs.c.dag_id == self.dag_id) & (runs.c.backfill_id == self.backfill_id)


def owners(db: Database) -> list[str]:
    return list(db.execute(stored_runs.distinct_values(runs.c.owner)).scalars())


def held_with(db: Database, run: RunRecord) -> list[RunRecord]:
    """The runs of whichever process owns this one now."""
    same = runs.alias()
    return stored_runs.where(db, runs.c.owner == select(same.c.owner).where(same.c.id == run.id).scalar_subquery())


def owned_of(db: Database, dag_id: str) -> list[RunRecord]:
    """The runs of a DAG that a process owns, or that have begun and are waiting for a new owner."""
    taken = [name for name in owners(db) if name != SCHEDULER]
    begun = [run for run in begun_and_unheld(db) if run.dag_id == dag_id]
    return [*begun, *stored_runs.where(db, runs.c.owner.in_(taken), runs.c.dag_id == dag_id)]


def begun_and_unheld(db: Database) -> list[RunRecord]:
    begun = [RunState.RUNNING, RunState.SUCCESS, RunState.FAILED]
    return stored_runs.where(db, runs.c.owner == SCHEDULER, runs.c.state.in_(begun))


def hand_over(db: Database, owner: str, new_owner: str | None, run: int | None = None) -> None:
    only = [] if run is None else [runs.c.id == run]
    db.execute(runs.update().where(runs.c.owner == owner, *only).values(owner=new_owner))


def waiting_queues(db: Database) -> list[RunQueue]:
    query = select(runs.c.dag_id, runs.c.backfill_id).where(_WAITING)
    return [RunQueue(*row) for row in db.execute(query.distinct())]


def waiting(db: Database, queue: RunQueue, most: int, *, backwards: bool = False) -> list[RunRecord]:
    """Those that are due."""
    query = select(runs).where(_WAITING, queue.condition(), ~_is_not_due())
    query = query.order_by(runs.c.logical_date.desc() if backwards else runs.c.logical_date).limit(most)
    return [RunRecord(**row) for row in db.execute(query).mappings()]


def count_waiting(db: Database, dag_id: str) -> dict[int | None, int]:
    """The queued runs that are due, by their backfill."""
    query = select(runs.c.backfill_id, func.count()).where(_WAITING, runs.c.dag_id == dag_id, ~_is_not_due())
    return dict(db.execute(query.group_by(runs.c.backfill_id)).all())


def next_due(db: Database, queue: RunQueue) -> float | None:
    return db.execute(select(func.min(runs.c.run_after)).where(queue.condition(), _is_not_due())).scalar()


def _is_not_due() -> ColumnElement[bool]:
    """A run that was triggered for later neither begins, nor takes a place under max_active_runs."""
    return _WAITING & (runs.c.run_type == "manual") & (runs.c.run_after > time.time())


def count_unfinished(db: Database, queue: RunQueue, *, held: bool) -> int:
    """Counts runs that schedulers own and, unless `held`, those that wait for one. `turnout run`'s do not count."""
    names = [name for name in owners(db) if Owner.parse(name).is_scheduler and not (held and name == SCHEDULER)]
    query = select(func.count()).where(runs.c.owner.in_(names), _UNFINISHED, queue.condition(), ~_is_not_due())
    return int(db.execute(query).scalar_one())


def room_in(db: Database, queue: RunQueue) -> int:
    """How many more runs of the queue may begin."""
    backfill = backfills.get(db, queue.backfill_id) if queue.backfill_id else None
    limit = backfill or (dag.timing if (dag := dags.get(db, queue.dag_id)) else Timing())
    return limit.max_active_runs - count_unfinished(db, queue, held=True)


def add_request(db: Database, run: int, request: Request | OwedCallback) -> int:
    number: int = db.execute(requests.insert().returning(requests.c.id), {"run": run, "event": request}).scalar_one()
    return number


def requests_to(db: Database, owner: str) -> list[tuple[int, int, Request]]:
    """Returns (request id, run id, request), oldest first."""
    query = select(requests).where(select(runs.c.owner).where(runs.c.id == requests.c.run).scalar_subquery() == owner)
    rows = db.execute(query.order_by(requests.c.id))
    return [(row.id, row.run, row.event) for row in rows if isinstance(row.event, Request)]


def request(db: Database, number: int) -> Request | Refused | None:
    """None once it has been applied."""
    return db.execute(select(requests.c.event).where(requests.c.id == number)).scalar()


def owed_callbacks(db: Database, run: int) -> list[OwedCallback]:
    stored = db.execute(select(requests.c.event).where(requests.c.run == run).order_by(requests.c.id)).scalars()
    return [each for each in stored if isinstance(each, OwedCallback)]


def remove_owed_callback(db: Database, run: int, owed: OwedCallback) -> None:
    db.execute(requests.delete().where(requests.c.run == run, requests.c.event == owed))


def refuse_request(db: Database, number: int) -> None:
    db.execute(requests.update().where(requests.c.id == number).values(event=Refused()))


def remove_requests(db: Database, numbers: Collection[int]) -> None:
    db.execute(requests.delete().where(requests.c.id.in_(numbers)))
