"""Waiting for what the scheduler is doing."""

import time
from collections.abc import Iterator

from turnout.cli.render import output
from turnout.control import owners
from turnout.core.records import SCHEDULER
from turnout.store.dags import DagRecord

# This is long enough for a scheduler that a script has only just started, or that is being restarted.
_GRACE_SECONDS = 10


def while_a_scheduler_runs() -> Iterator[None]:
    """Yields whenever it is time to poll: often at first, and then twice a second."""
    pause, seen_at = 0.005, time.monotonic()
    while time.monotonic() - seen_at < _GRACE_SECONDS:
        yield
        time.sleep(pause := min(pause * 1.2, 0.5))
        if owners.is_alive(SCHEDULER):
            seen_at = time.monotonic()
    output.note(f"No scheduler has been running for {_GRACE_SECONDS} s.")


def note_obstacles(what_stays: str, dag: DagRecord, *, has_scheduler: bool) -> None:
    if dag.is_paused:
        output.note(f"{dag.dag_id} is paused, so {what_stays} queued until: turnout dags unpause {dag.dag_id}")
    if not has_scheduler:
        output.note(f"No scheduler is running, so {what_stays} queued until you start one: turnout scheduler")
