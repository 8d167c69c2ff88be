"""A run's history as a lane for each task, with its stretches of waiting and of work."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnout.analysis.drawing.display_state import word
from turnout.analysis.timing import spans
from turnout.analysis.timing.report import wait_in_words
from turnout.analysis.timing.spans import Span
from turnout.core import reasons
from turnout.core.events import Change
from turnout.core.graph import TaskSpec
from turnout.core.states import RunState, TaskState


class RunClock:
    """Time counts only while the run is running. Otherwise, a clearing a week later would shrink all other spans."""

    def __init__(self, own: Sequence[Change]) -> None:
        self._own, self._times = own, [change.at for change in own]
        lengths = ((after.at - each.at) * (each.state is RunState.RUNNING) for each, after in itertools.pairwise(own))
        self._elapsed = list(itertools.accumulate(lengths, initial=0.0))

    def at(self, moment: float) -> float:
        if (last := bisect.bisect_right(self._times, moment) - 1) < 0:
            return 0.0
        return self._elapsed[last] + (moment - self._times[last]) * (self._own[last].state is RunState.RUNNING)

    def counts(self, moment: float) -> bool:
        last = bisect.bisect_right(self._times, moment) - 1
        return last >= 0 and self._own[last].state is RunState.RUNNING


class Stretch(NamedTuple):
    """Its times are those of the run's clock."""

    start: float
    seconds: float
    # For work: the state that it ended in, or "running".
    state: str
    # For a wait: what it was for.
    waits_for: str | None

    @property
    def text(self) -> str:
        if self.waits_for:
            return f"waited for {self.waits_for}"
        return "running" if self.state == TaskState.RUNNING else f"ran, then {word(self.state)}"


class Lane(NamedTuple):
    stretches: list[Stretch]
    # Its latest change.
    last: Change

    @property
    def worked(self) -> float:
        return sum(each.seconds for each in self.stretches if not each.waits_for)

    @property
    def waits(self) -> list[tuple[str, float]]:
        """The seconds for each thing that it waited for, the longest first."""
        totals: dict[str, float] = {}
        for each in self.stretches:
            if each.waits_for:
                totals[each.waits_for] = totals.get(each.waits_for, 0.0) + each.seconds
        return sorted(totals.items(), key=lambda wait: -wait[1])


def of_task(spec: TaskSpec, changes: Sequence[Change], clock: RunClock, now: float) -> Lane:
    state_at = {change.at: change.state for change in reversed(changes)}
    stretches = [
        Stretch(
            start := clock.at(span.start),
            clock.at(span.end) - start,
            state_at.get(span.end, TaskState.RUNNING),
            wait_in_words(span.waits_for, span.detail) if span.waits_for else None,
        )
        for span in _every_span(spec, changes, now)
    ]
    return Lane(stretches, changes[-1])


def _every_span(spec: TaskSpec, changes: Sequence[Change], now: float) -> Iterator[Span]:
    """Those from before a clearing too."""
    first = 0
    for position, change in enumerate(changes):
        if isinstance(change.reason, reasons.Cleared):
            yield from spans.of_task(spec, changes[first:position], change.at)
            first = position
    yield from spans.of_task(spec, changes[first:], now)
