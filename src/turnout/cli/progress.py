"""Waiting for what the scheduler is doing."""

import time
from collections.abc import Iterator

from turnout.cli.render import output
from turnout.control import owners
from turnout.core.records import SCHEDULER
from turnout.core.states import LAUNCHED, RunState
from turnout.store import backfills, dags, ownership, runs
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database

# This is long enough for a scheduler that a script has only just started, or that is being restarted, and for
# a script to unpause the DAG.
_GRACE_SECONDS = 10


def while_it_can_go_on(db: Database, dag_id: str, backfill_id: int | None = None) -> Iterator[None]:
    """Yields whenever it is time to poll: often at first, and then twice a second. A lasting obstacle ends it."""
    pause, seen_at, obstacle = 0.005, time.monotonic(), None
    while not obstacle or time.monotonic() - seen_at < _GRACE_SECONDS:
        yield
        time.sleep(pause := min(pause * 1.2, 0.5))
        if not (obstacle := _obstacle(db, dag_id, backfill_id)):
            seen_at = time.monotonic()
    output.note(f"{obstacle} for {_GRACE_SECONDS} s.")


def _obstacle(db: Database, dag_id: str, backfill_id: int | None) -> str | None:
    if not owners.is_alive(SCHEDULER):
        return "No scheduler has been running"
    if (dag := dags.get(db, dag_id)) and dag.is_paused and not _has_launched_task(db, dag_id):
        return f"Not waiting any longer, since {dag_id} has been paused"
    backfill = backfills.get(db, backfill_id) if backfill_id else None
    if backfill and backfill.is_paused and not backfills.progress(db, backfill.id)[RunState.RUNNING]:
        return "Not waiting any longer, since the backfill has been paused"
    return None


def _has_launched_task(db: Database, dag_id: str) -> bool:
    return any(task.state in LAUNCHED for run in ownership.owned_of(db, dag_id) for task in runs.instances(db, run.id))


def note_obstacles(what_stays: str, dag: DagRecord, *, has_scheduler: bool) -> None:
    if dag.is_paused:
        output.note(f"{dag.dag_id} is paused, so {what_stays} queued until: turnout dags unpause {dag.dag_id}")
    if not has_scheduler:
        output.note(f"No scheduler is running, so {what_stays} queued until you start one: turnout scheduler")
