"""Waiting for what the scheduler is doing."""

import time
from collections.abc import Iterator

from turnout.cli import output
from turnout.scheduler import owners

# Long enough for a scheduler that a script has only just started, or that is being restarted.
_PATIENCE_SECONDS = 10


def while_a_scheduler_runs() -> Iterator[None]:
    """Gives moments at which to look again: often at first, and then twice a second."""
    pause, seen_at = 0.005, time.monotonic()
    while time.monotonic() - seen_at < _PATIENCE_SECONDS:
        yield
        time.sleep(pause := min(pause * 1.2, 0.5))
        if owners.is_alive(owners.SCHEDULER):
            seen_at = time.monotonic()
    output.note(f"No scheduler has been running for {_PATIENCE_SECONDS} s.")
