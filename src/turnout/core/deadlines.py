"""When a run and its tasks are due, and which of those times they have missed.

These timers are apart from the run's state machine, since they also fall due before a run begins and after it fails.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import DeadlineSpec, Graph
from turnout.core.machine.clear_and_mark import is_cut_off
from turnout.core.records import RunRecord, within_calendar
from turnout.core.states import FAILURES, RunState


class DeadlineTimer(Struct, frozen=True, omit_defaults=True):
    """It falls due `seconds` after `since`. Either is None until the DAG's code has given it."""

    since: float | None = None
    seconds: float | None = None
    # A position in Graph.deadlines. Without one, the timer is for all tasks whose sla is `seconds`.
    alert: int | None = None
    # Why the DAG's code gave no time.
    error: str | None = None

    @property
    def due_at(self) -> float | None:
        return None if self.since is None or self.seconds is None else within_calendar(self.since + self.seconds)

    @property
    def needs_code(self) -> bool:
        return self.due_at is None and self.error is None


Timers = tuple[DeadlineTimer, ...]


class MissedDeadline(Struct, frozen=True, kw_only=True):
    """A task's sla or, with no task, the DeadlineAlert at the position `alert`. A mapped task has one in all."""

    id: int = 0
    run: int
    task_id: str | None = None
    alert: int | None = None
    name: str | None = None
    due_at: float
    recorded_at: float


class Checked(NamedTuple):
    missed: list[MissedDeadline]
    left: Timers


def timers_of(graph: Graph, run: RunRecord, durations: Sequence[float] = ()) -> Timers:
    """`durations` are those of the DAG's successful runs, the latest first."""
    slas = sorted({task.sla for task in graph.tasks if task.sla is not None})
    alerts = (
        DeadlineTimer(_reference(spec, run, durations), spec.seconds, position)
        for position, spec in enumerate(graph.deadlines)
        if len(durations) >= spec.min_runs
    )
    return (*(DeadlineTimer(sla_start(run), seconds) for seconds in slas), *alerts)


def sla_start(run: RunRecord) -> float:
    return run.interval_end if run.run_type == "scheduled" else max(run.queued_at, run.run_after)


def _reference(spec: DeadlineSpec, run: RunRecord, durations: Sequence[float]) -> float | None:
    if spec.reference == "average_runtime":
        latest = durations[: spec.max_runs]
        return run.queued_at + sum(latest) / max(len(latest), 1)
    return {"queued_at": run.queued_at, "logical_date": run.logical_date}.get(spec.reference)


def completed(timers: Timers, answers: Timers) -> Timers:
    """Fills in what the DAG's code gave. A timer is dropped if its reference gave no time."""
    by_position = {each.alert: each for each in answers}

    def fill(timer: DeadlineTimer) -> DeadlineTimer:
        if not timer.needs_code or not (answer := by_position.get(timer.alert)):
            return timer
        return answer if timer.since is None else replace(answer, since=timer.since)

    return tuple(each for each in map(fill, timers) if not each.needs_code)


def next_due(timers: Timers) -> float | None:
    return min((each.due_at for each in timers if each.due_at is not None), default=None)


def check(
    timers: Timers,
    graph: Graph,
    run: RunRecord,
    instances: Iterable[TaskInstanceRecord],
    now: float,
    *,
    not_before: float = 0.0,
    cleared_at: float | None = None,
) -> Checked:
    """Takes out the timers that are due. Those that were due before `not_before` count as met.

    Work is judged by when it ended, so a late check gives the same answer as a punctual one.
    """
    timers = tuple(_after_clearing(each, graph, cleared_at) for each in timers)
    due = {each: each.due_at for each in timers if each.due_at is not None and each.due_at <= now}
    done_at, missed = _done_at(instances), []
    for timer, due_at in due.items():
        miss = MissedDeadline(run=run.id, due_at=due_at, recorded_at=now)
        if due_at < not_before:
            continue
        if timer.alert is None:
            tasks = (task.task_id for task in graph.tasks if task.sla == timer.seconds)
            missed += [replace(miss, task_id=each) for each in tasks if not _is_by(done_at.get(each), due_at)]
        elif (spec := _spec(timer, graph)) and not (run.state is RunState.SUCCESS and _is_by(run.ended_at, due_at)):
            missed.append(replace(miss, alert=timer.alert, name=spec.name))
    return Checked(missed, tuple(each for each in timers if each not in due))


def is_done(instance: TaskInstanceRecord) -> bool:
    """Whether the task has done what an sla asks. One that a stop of its run skipped has not."""
    return instance.state.finished and instance.state not in FAILURES and not is_cut_off(instance)


def _done_at(instances: Iterable[TaskInstanceRecord]) -> dict[str, float | None]:
    """When the last index of each task was done, or None if one is not."""
    times: dict[str, float | None] = {}
    for each in instances:
        if (latest := times.get(each.task_id, 0.0)) is not None:
            times[each.task_id] = max(latest, each.ended_at or 0.0) if is_done(each) else None
    return times


def _is_by(at: float | None, due_at: float) -> bool:
    return at is not None and at <= due_at


def _spec(timer: DeadlineTimer, graph: Graph) -> DeadlineSpec | None:
    """A run may have moved to a version without it."""
    return graph.deadlines[timer.alert] if timer.alert is not None and timer.alert < len(graph.deadlines) else None


def _after_clearing(timer: DeadlineTimer, graph: Graph, cleared_at: float | None) -> DeadlineTimer:
    """A run that is queued again before its DAGRUN_QUEUED_AT deadline gets the whole interval anew."""
    spec = _spec(timer, graph)
    if not spec or spec.reference != "queued_at" or cleared_at is None or timer.since is None or timer.due_at is None:
        return timer
    return replace(timer, since=cleared_at) if timer.since < cleared_at < timer.due_at else timer
