"""Backfills that the scheduler carries out."""

import hashlib
import json
import time
from typing import NamedTuple

from turnout.control import backfill_runs, create_run, owners
from turnout.core.access.permissions import Permission
from turnout.core.errors import AlreadyExists, Conflict, UserError
from turnout.core.records import SCHEDULER, Backfill, RunRecord
from turnout.core.states import RunState
from turnout.core.timetables import Plan
from turnout.operations.actor import Actor
from turnout.operations.backfills import dates
from turnout.operations.runs.trigger import refuse_masked_conf
from turnout.operations.workspace import Workspace
from turnout.store import backfills, runs
from turnout.store.db.database import Database
from turnout.store.dependencies import run_dates
from turnout.store.versions import Version

_RUN_AGAIN = {"none": (), "failed": (RunState.FAILED,), "completed": (RunState.FAILED, RunState.SUCCESS)}


class BackfillDate(NamedTuple):
    plan: Plan
    existing: RunRecord | None
    is_wanted: bool


def plan(actor: Actor, workspace: Workspace, version: Version, backfill: Backfill) -> list[Plan]:
    """Checks the backfill's conf, and returns the intervals of the schedule that it covers."""
    actor.require(Permission.CREATE_RUNS, backfill.dag_id)
    refuse_masked_conf(actor, conf := json.loads(backfill.conf))
    backfill.conf = json.dumps(create_run.checked_conf(version, conf))
    return dates.plans(workspace, version, backfill.from_date, backfill.to_date, backwards=backfill.backwards)


def dates_of(db: Database, backfill: Backfill, plans: list[Plan]) -> list[BackfillDate]:
    existing = run_dates.find(db, backfill.dag_id, [plan.interval.start for plan in plans])
    found = ((plan, existing.get(plan.interval.start)) for plan in plans)
    return [BackfillDate(plan, run, not run or run.state in _RUN_AGAIN[backfill.reprocess]) for plan, run in found]


def digest(backfill: Backfill, covered: list[BackfillDate], latest: bool | None) -> str:
    """Stands for what the backfill would run, and how. What becomes of a date that it leaves does not matter."""
    wanted = [
        (plan.interval, run and (run.id, run.state, run.ended_at)) for plan, run, is_wanted in covered if is_wanted
    ]
    options = backfill.dag_id, backfill.max_active_runs, backfill.reprocess, backfill.conf, latest
    return hashlib.sha256(ascii((options, wanted)).encode()).hexdigest()[:24]


def under_way(db: Database, dag_id: str) -> Backfill | None:
    """A DAG has one at most."""
    return next(iter(backfills.newest(db, dag_id, only_active=True, limit=1, offset=0)[0]), None)


def create(
    actor: Actor,
    db: Database,
    version: Version,
    backfill: Backfill,
    plans: list[Plan],
    *,
    latest: bool | None = None,
    previewed: str | None = None,
) -> int:
    """Stores the backfill, sets its id, and queues all of its runs in one transaction. Returns how many they are.

    If `latest`, or else the DAG, says False, the runs that exist already are done again with their own versions.
    `previewed` is the digest of a preview, and anything else than that is refused.
    """
    actor.require(Permission.CREATE_RUNS, backfill.dag_id)
    keeps_version = (version.graph.reruns_on_latest if latest is None else latest) is False
    with db.transaction():
        if active := under_way(db, backfill.dag_id):
            raise AlreadyExists(
                f"{backfill.dag_id} has a backfill under way. Wait for it, or: turnout backfill cancel {active.id}"
            )
        covered = dates_of(db, backfill, plans)
        if previewed not in (None, digest(backfill, covered, latest)):
            raise Conflict("What the backfill would run has changed since its preview.")
        if not any(date.is_wanted for date in covered):
            raise UserError("Every date has a run already. To run them again, see --reprocess-behavior.")
        backfill.user = actor.name
        backfills.add(db, backfill)
        for plan, run, is_wanted in covered:
            if not run:
                run = dates.new_run(db, version, plan, backfill.conf, actor.name)
                run.backfill_id = backfill.id
                runs.add(db, run)
            elif is_wanted:
                backfill_runs.enqueue(db, run, backfill.id, actor.name, keeps_version=keeps_version)
        actor.audit(db, f"created the backfill {backfill.id}", backfill.dag_id)
    owners.wake(SCHEDULER)
    return sum(date.is_wanted for date in covered)


def is_active(db: Database, backfill: Backfill) -> bool:
    return any(count for state, count in backfills.progress(db, backfill.id).items() if not state.finished)


def set_paused(actor: Actor, db: Database, backfill: Backfill, paused: bool) -> None:
    """Pausing does not stop the runs that have begun."""
    actor.require(Permission.EDIT, backfill.dag_id)
    _set_paused(db, backfill, paused)
    actor.audit(db, f"{'paused' if paused else 'unpaused'} the backfill {backfill.id}", backfill.dag_id)


def cancel(actor: Actor, db: Database, backfill: Backfill) -> int:
    """Withdraws the runs that have not begun, and returns how many they were. The others go on to their end."""
    actor.require(Permission.EDIT, backfill.dag_id)
    _set_paused(db, backfill, True)
    withdrawn = 0
    for waiting in backfills.waiting_runs(db, backfill.id):
        with db.transaction():
            run = runs.by_id(db, waiting.id)
            if run and run.backfill_id == backfill.id and backfill_runs.withdraw(db, run, backfill.id, actor.name):
                withdrawn += 1
                backfills.count_withdrawn(db, backfill.id, time.time(), is_put_back=run.backfill_id != backfill.id)
    # Unpause it again, or a run of it that is cleared later would never start.
    _set_paused(db, backfill, False)
    actor.audit(db, f"cancelled the backfill {backfill.id}", backfill.dag_id)
    return withdrawn


def _set_paused(db: Database, backfill: Backfill, paused: bool) -> None:
    with db.transaction():
        backfills.set_paused(db, backfill.id, paused)
    backfill.is_paused = paused
    owners.wake(SCHEDULER)
