"""The chain of tasks that decided when a run ended, with the time that each waited and worked, against the usual."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from turnout.analysis.timing import spans
from turnout.analysis.timing.spans import Span
from turnout.analysis.why.evidence import Evidence
from turnout.core import reasons
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.topology import Topology


class Times(NamedTuple):
    waited: float
    worked: float

    @classmethod
    def of(cls, some: Sequence[Span]) -> "Times":
        waited = sum(each.seconds for each in some if each.waits_for)
        return cls(waited, sum(each.seconds for each in some if not each.waits_for))


@dataclass(frozen=True)
class PathStep:
    # None for the run's own wait to begin.
    key: TaskKey | None
    state: TaskState | RunState
    spans: tuple[Span, ...]
    # How long it waited for the steps before it, from when the run began. That is no part of its own times.
    upstream: float = 0.0
    tries: int = 0
    # What holds it now, if it is waiting to start. It completes "it waits because ...".
    hold: str | None = None
    usual: Times | None = None

    @property
    def times(self) -> Times:
        return Times.of(self.spans)

    @property
    def waits(self) -> list[tuple[str, str | None, float]]:
        """The seconds for each thing that it waited for, the longest first."""
        totals: dict[tuple[str, str | None], float] = defaultdict(float)
        for each in self.spans:
            if each.waits_for:
                totals[each.waits_for, each.detail] += each.seconds
        return sorted(((*what, seconds) for what, seconds in totals.items()), key=lambda wait: -wait[2])


class EarlierRun(NamedTuple):
    record: RunRecord
    # At least those of the run itself, and of the tasks on the path.
    changes: Sequence[Change]


def find(run: RunRecord, evidence: Evidence, ends: Iterable[TaskInstanceRecord], now: float) -> list[PathStep]:
    """The path to whichever of `ends` was last. It begins with the run's own step, at the run's last clearing."""
    own, began = evidence.changes_of(None), run.started_at or run.ended_at or now
    first = PathStep(None, run.state, tuple(spans.of_run(run, own, now)))
    if run.started_at is None:
        return [replace(first, hold=evidence.hold)]

    @cache
    def spans_of(key: TaskKey) -> list[Span]:
        return spans.of_task(evidence.topology.tasks[key.task_id], evidence.changes_of(key), now)

    def ended(task: TaskInstanceRecord) -> float:
        return (task.ended_at or began) if task.state.finished else now

    def last_of(tasks: Iterable[TaskInstanceRecord], by: float) -> TaskInstanceRecord | None:
        """Among those that ended together, or have not ended, it takes the one that had been at it longest."""
        fit = [each for each in tasks if since <= ended(each) <= by]
        return max(
            fit, key=lambda each: (ended(each), -(spans_of(each.key) or [Span(now, now)])[0].start), default=None
        )

    since = min((each.start for each in first.spans), default=began)
    clearings = {each.key.task_id: each.at for each in evidence.history if each.key and _is_clearing(each)}
    steps, task = [], last_of(ends, now)
    while task:
        own_spans = spans_of(task.key)
        ready = own_spans[0].start if own_spans else ended(task)
        before = last_of(evidence.upstream_of(task), ready)
        free = max(ended(before) if before else began, began)
        cause = "clearing" if clearings.get(task.task_id, 0.0) > free else "scheduler"
        gap = [Span(free, ready, cause)] if free < ready else []
        hold = evidence.hold_on(task) if task.state in (TaskState.SCHEDULED, TaskState.QUEUED) else None
        steps.append(PathStep(task.key, task.state, (*gap, *own_spans), free - began, _tries(evidence, task), hold))
        task = before
    return [first, *reversed(steps)]


def with_usual(steps: Sequence[PathStep], topology: Topology, earlier: Sequence[EarlierRun]) -> list[PathStep]:
    """Gives each step the medians of the earlier runs in which it ran. For a mapped task, the slowest index counts."""
    found: dict[str | None, list[Times]] = defaultdict(list)
    for record, changes in earlier:
        by_key: dict[TaskKey | None, list[Change]] = defaultdict(list)
        for each in changes:
            by_key[each.key].append(each)
        end, slowest = record.ended_at or 0.0, dict[str | None, Times]()
        slowest[None] = Times.of(spans.of_run(record, by_key.pop(None, []), end))
        for key, own in by_key.items():
            if key and key.task_id in topology.tasks and (some := spans.of_task(topology.tasks[key.task_id], own, end)):
                slowest[key.task_id] = max(Times.of(some), slowest.get(key.task_id, Times(0, 0)), key=sum)
        for task_id, times in slowest.items():
            found[task_id].append(times)

    def usual(step: PathStep) -> Times | None:
        samples = found.get(step.key.task_id if step.key else None)
        return Times(*map(statistics.median, zip(*samples, strict=True))) if samples else None

    return [replace(step, usual=usual(step)) for step in steps]


def _is_clearing(change: Change) -> bool:
    return isinstance(change.reason, reasons.Cleared)


def _tries(evidence: Evidence, task: TaskInstanceRecord) -> int:
    changes = spans.since_clearing(evidence.changes_of(task.key))
    return len({each.try_number for each in changes if each.state is TaskState.RUNNING})
