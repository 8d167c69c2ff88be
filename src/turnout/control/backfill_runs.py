"""The runs that a backfill does again. Each keeps its tasks until its turn comes, so a cancellation loses nothing."""

import time

from turnout.control import submit
from turnout.core import events, reasons
from turnout.core.events import Change
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.store import backfills, changes, runs
from turnout.store.db.database import Database


def enqueue(db: Database, run: RunRecord, backfill_id: int, user: str | None, *, keeps_version: bool) -> None:
    """For a run that has ended. Call it in a transaction."""
    earlier = run.state, run.reason, run.started_at, run.ended_at, run.backfill_id
    _move(db, run, RunState.QUEUED, reasons.AwaitsBackfill(backfill_id, user, keeps_version, *earlier))
    runs.update(db, run, started_at=None, ended_at=None, backfill_id=backfill_id, owner=SCHEDULER)


def clear_if_enqueued(db: Database, run: RunRecord) -> None:
    """Call it in the transaction that takes a queued run, before the run is given its owner."""
    if not isinstance(waiting := run.reason, reasons.AwaitsBackfill):
        return
    keys = tuple({TaskKey(task.task_id) for task in runs.tasks_of(db, run)})
    submit.submit(db, run, events.Clear(keys, waiting.user), wait=False)
    runs.update(db, run, reason=reasons.Cleared(waiting.user, waiting.keeps_version))
    if (backfill := backfills.get(db, waiting.backfill_id)) and backfill.conf != "{}":
        runs.update(db, run, conf=backfill.conf)


def withdraw(db: Database, run: RunRecord, backfill_id: int, user: str | None) -> bool:
    """Fails a new run, and puts an old one back. Returns False for one that has begun. Call it in a transaction."""
    if run.state is not RunState.QUEUED or submit.holder_of(run):
        return False
    match run.reason:
        case reasons.Triggered():
            submit.submit(db, run, events.FailRun(user, backfill_id), wait=False)
        case reasons.AwaitsBackfill() as waiting:
            runs.update(db, run, backfill_id=waiting.earlier_backfill_id)
            _put_back(db, run, waiting, user)
        case _:
            return False
    return True


def _put_back(db: Database, run: RunRecord, waiting: reasons.AwaitsBackfill, user: str | None) -> None:
    last = changes.of_run(db, run.id)[-1]
    if last.key:
        # A user has cleared or marked a task of it meanwhile, so the run must go on to a new end.
        runs.update(db, run, reason=reasons.Cleared(keeps_version=waiting.keeps_version))
        return
    _move(db, run, waiting.earlier_state, reasons.BackfillCancelled(waiting.backfill_id, user))
    times = {"started_at": waiting.earlier_started_at, "ended_at": waiting.earlier_ended_at}
    runs.update(db, run, reason=waiting.earlier_reason, owner=None, **times)


def _move(db: Database, run: RunRecord, state: RunState, reason: reasons.Reason) -> None:
    runs.update(db, run, state=state, reason=reason)
    db.execute(changes.INSERT, changes.to_row(run, Change(None, 0, state, reason, time.time())))
