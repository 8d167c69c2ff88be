"""The state to show for a task. A mapped task or a folded group has many, and shows the most urgent one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from turnout.core.events import TaskInstanceRecord
from turnout.core.states import TaskState

BY_URGENCY = (
    TaskState.FAILED,
    TaskState.AWAITING_INPUT,
    TaskState.RUNNING,
    TaskState.UP_FOR_RETRY,
    TaskState.UP_FOR_RESCHEDULE,
    TaskState.DEFERRED,
    TaskState.QUEUED,
    TaskState.SCHEDULED,
    TaskState.UPSTREAM_FAILED,
    TaskState.PENDING,
    TaskState.SUCCESS,
    TaskState.SKIPPED,
    TaskState.REMOVED,
)


@dataclass
class DisplayState:
    counts: Counter[TaskState] = field(default_factory=Counter)
    started_at: float | None = None
    ended_at: float | None = None

    def add(self, state: TaskState, count: int, started_at: float | None, ended_at: float | None) -> None:
        self.counts[state] += count
        if started_at:
            self.started_at = min(started_at, self.started_at or started_at)
        if ended_at:
            self.ended_at = max(ended_at, self.ended_at or ended_at)

    @property
    def state(self) -> TaskState:
        return next((state for state in BY_URGENCY if state in self.counts), TaskState.PENDING)

    @property
    def seconds(self) -> float | None:
        if self.started_at and self.ended_at and all(state.finished for state in self.counts):
            return max(0.0, self.ended_at - self.started_at)
        return None

    def tally(self) -> list[tuple[TaskState, int]]:
        return [(state, self.counts[state]) for state in BY_URGENCY if state in self.counts]

    def in_words(self) -> str:
        if self.counts.total() <= 1:
            return word(self.state)
        return ", ".join(f"{count:,} {word(state)}" for state, count in self.tally())


def word(state: str) -> str:
    return "no state" if state == TaskState.PENDING else state.replace("_", " ")


def by_task(instances: Iterable[TaskInstanceRecord]) -> dict[str, DisplayState]:
    states: dict[str, DisplayState] = defaultdict(DisplayState)
    for each in instances:
        times = (each.started_at, each.ended_at) if each.launch else (None, None)
        states[each.task_id].add(each.state, 1, *times)
    return dict(states)


def together(states: Iterable[DisplayState]) -> DisplayState:
    whole = DisplayState()
    for each in states:
        for state, count in each.counts.items():
            whole.add(state, count, each.started_at, each.ended_at)
    return whole
