"""Tasks that wait for a task of an earlier run, for depends_on_past or wait_for_downstream."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from turnout.core.events import Change
from turnout.processes.loop import Loop
from turnout.store.depends_on_past import Blocker


class DependsOnPastWaits:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._waiting: dict[tuple[int | None, str], list[Callable[[], object]]] = defaultdict(list)

    def wait(self, blocker: Blocker, on_change: Callable[[], object]) -> None:
        self._waiting[blocker.run, blocker.task_id].append(on_change)

    def committed(self, run: int, changes: Iterable[Change]) -> None:
        if self._waiting:
            self._wake([(run, change.key.task_id) for change in changes if change.key and change.state.finished])

    def wake_all(self) -> None:
        """Another process may have changed or deleted the earlier runs."""
        self._wake(list(self._waiting))

    def _wake(self, blockers: list[tuple[int | None, str]]) -> None:
        for blocker in blockers:
            for on_change in self._waiting.pop(blocker, ()):
                self._loop.call_later(0, on_change)
