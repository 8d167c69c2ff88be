"""Backfills that the scheduler carries out."""

from typing import NamedTuple

from turnout.control import owners, submit
from turnout.control.create_run import RunAlreadyExists
from turnout.core import events
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER, Backfill, RunRecord
from turnout.core.states import RunState
from turnout.core.timetables import Plan
from turnout.operations.backfills import dates
from turnout.operations.runs import task_selection
from turnout.store import backfills, runs
from turnout.store.db.database import Database
from turnout.store.versions import Version

_RUN_AGAIN = {"none": (), "failed": (RunState.FAILED,), "completed": (RunState.FAILED, RunState.SUCCESS)}


class Step(NamedTuple):
    plan: Plan
    existing: RunRecord | None
    is_wanted: bool


def steps(db: Database, backfill: Backfill, plans: list[Plan]) -> list[Step]:
    found = ((plan, dates.existing(db, backfill.dag_id, plan)) for plan in plans)
    return [Step(plan, run, not run or run.state in _RUN_AGAIN[backfill.reprocess]) for plan, run in found]


def create(db: Database, version: Version, backfill: Backfill, plans: list[Plan], user: str | None) -> None:
    """Gives the record its id. All of its runs are queued, or none."""
    with db.transaction():
        if active := next((each for each in backfills.find(db, backfill.dag_id) if is_active(db, each)), None):
            raise RunAlreadyExists(
                f"{backfill.dag_id} has a backfill under way. Wait for it, or: turnout backfill cancel {active.id}"
            )
        taken = steps(db, backfill, plans)
        if not any(step.is_wanted for step in taken):
            raise UserError("Every date has a run already. To run them again, see --reprocess-behavior.")
        backfills.add(db, backfill)
        for plan, run, is_wanted in taken:
            if not run:
                run = dates.new_run(db, version, plan, backfill.conf, user)
                run.backfill_id = backfill.id
                runs.add(db, run)
            elif is_wanted:
                runs.update(db, run, backfill_id=backfill.id, conf=run.conf if backfill.conf == "{}" else backfill.conf)
                submit.submit(
                    db, run, events.Clear(task_selection.in_run(db, run, task_selection.Selection()).keys, user)
                )
    owners.wake(SCHEDULER)


def find(db: Database, backfill_id: int) -> Backfill:
    if not (backfill := backfills.get(db, backfill_id)):
        raise UserError(f"There is no backfill {backfill_id}. See: turnout backfill list")
    return backfill


def is_active(db: Database, backfill: Backfill) -> bool:
    return any(count for state, count in backfills.progress(db, backfill.id).items() if not state.finished)


def set_paused(db: Database, backfill: Backfill, paused: bool) -> None:
    """Runs that have begun go on."""
    with db.transaction():
        backfills.set_paused(db, backfill.id, paused)
    backfill.is_paused = paused
    owners.wake(SCHEDULER)


def cancel(db: Database, backfill: Backfill, user: str | None) -> int:
    """Fails the runs that have not begun, and returns how many they were."""
    set_paused(db, backfill, True)
    waiting = backfills.waiting_runs(db, backfill.id)
    for run in waiting:
        submit.submit(db, run, events.FailRun(user))
    # So that a run of it which is cleared later is not held back.
    set_paused(db, backfill, False)
    return len(waiting)
