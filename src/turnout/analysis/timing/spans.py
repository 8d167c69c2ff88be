"""The history of a run or a task as stretches of time, each spent working or waiting for one thing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnout.core import reasons
from turnout.core.events import Change
from turnout.core.graph import TaskSpec
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState

_WAITS = {
    TaskState.PENDING: "upstream",
    TaskState.UP_FOR_RETRY: "retry_delay",
    TaskState.UP_FOR_RESCHEDULE: "sensor",
    TaskState.DEFERRED: "deferral",
    TaskState.AWAITING_INPUT: "answer",
}


class Span(NamedTuple):
    start: float
    end: float
    # None for work. Else the name of a reasons.Hold, a value of _WAITS, or one of "creation", "scheduler", "start",
    # "worker", "clearing" and "group_retry". With "start", the wait is not over and so its cause is not on record.
    waits_for: str | None = None
    # The name of the pool, the queue or the trigger.
    detail: str | None = None

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0.0)


def since_clearing(changes: Sequence[Change]) -> Sequence[Change]:
    """The changes of one task, or of the run itself, from the last time that it was made to begin again."""
    begins = (
        position
        for position, each in enumerate(changes)
        if isinstance(each.reason, reasons.Cleared | reasons.AwaitsBackfill) and each.state is not RunState.RUNNING
    )
    return changes[max(begins, default=0) :]


def of_run(run: RunRecord, own: Sequence[Change], now: float) -> list[Span]:
    """The times for which the run itself waited. `own` are the changes of its own state."""
    changes = since_clearing(own)
    spans = [
        Span(change.at, after.at if after else now, *_hold(after))
        for change, after in _pairs(changes)
        if change.state is RunState.QUEUED
    ]
    if spans and isinstance(changes[0].reason, reasons.Triggered):
        if run.run_type == "scheduled":
            return [Span(min(run.run_after, run.queued_at), run.queued_at, "creation"), *spans]
        # A run that was triggered for later was not waiting until then.
        spans[0] = spans[0]._replace(start=min(max(spans[0].start, run.run_after), spans[0].end))
    return spans


def of_task(spec: TaskSpec, changes: Sequence[Change], now: float) -> list[Span]:
    """From when the task's upstream tasks let it run. A task that never ran has none."""
    spans: list[Span] = []
    for change, after in _pairs(since_clearing(changes)):
        state, reason, end = change.state, change.reason, after.at if after else now
        if state is TaskState.SCHEDULED:
            spans.append(Span(change.at, end, *_hold(after)))
        elif state is TaskState.QUEUED:
            spans.append(Span(change.at, end, "worker", reason.queue if isinstance(reason, reasons.Queued) else None))
        elif state is TaskState.RUNNING:
            # A sensor that pokes holds a process, and is waiting all the same.
            spans.append(Span(change.at, end, "sensor" if "sensor" in spec.operator.lower() else None))
        elif spans and any(each and isinstance(each.reason, reasons.GroupRetried) for each in (change, after)):
            spans.append(Span(change.at, end, "group_retry"))
        elif isinstance(state, TaskState) and state in _WAITS and spans:
            trigger = reason.trigger if isinstance(reason, reasons.WaitingOnTrigger) else None
            spans.append(Span(change.at, end, _WAITS[state], trigger and trigger.replace(":", ".").rpartition(".")[2]))
    return spans


def _hold(after: Change | None) -> tuple[str, str | None]:
    """What ended a wait to start says what it was for."""
    if not after or after.state.finished:
        return "start", None
    hold = after.reason.held_by if isinstance(after.reason, reasons.Started | reasons.Queued) else None
    return (hold.name, hold.pool) if hold else ("scheduler", None)


def _pairs(changes: Sequence[Change]) -> Iterator[tuple[Change, Change | None]]:
    return zip(changes, [*changes[1:], None], strict=False)
