"""How a command shows runs as they go."""

from collections.abc import Sequence

from turnout.core.events import Change
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import RunRecord


class Observer:
    """It is told only of what is committed. It is called from the scheduler's loop, so it must not block."""

    def changed(self, record: RunRecord, run: RunStateMachine, changes: Sequence[Change]) -> None:
        pass

    def log_opened(self, path: str, label: str) -> None:
        pass

    def log_closed(self, path: str) -> None:
        pass
