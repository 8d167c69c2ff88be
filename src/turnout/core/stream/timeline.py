"""Turns a run's changes into events. Its rows hold only the present, so what was so at each change is worked out."""

from typing import NamedTuple

from msgspec.structs import replace

from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import LAUNCHED, RunState, TaskKey, TaskState
from turnout.core.stream.events import RunChanged, TaskChanged

# In these, a try that has begun goes on.
_WITHIN_TRY = LAUNCHED | {
    TaskState.SCHEDULED,
    TaskState.DEFERRED,
    TaskState.AWAITING_INPUT,
    TaskState.UP_FOR_RESCHEDULE,
}


class _Task(NamedTuple):
    state: TaskState
    since: float
    try_number: int = 0
    started_at: float | None = None


class Timeline:
    """It must be given every change of its run, in order."""

    def __init__(self, record: RunRecord) -> None:
        self._run = replace(record, state=RunState.QUEUED, started_at=None, ended_at=None)
        self._previous: RunState | None = None
        self._clear_number = 0
        self._has_started_task = False
        self._tasks: dict[TaskKey, _Task] = {}

    @property
    def is_finished(self) -> bool:
        return self._run.state.finished

    def refresh(self, record: RunRecord) -> None:
        """A run may get another version, or a note."""
        own = self._run
        times = {"queued_at": own.queued_at, "started_at": own.started_at, "ended_at": own.ended_at}
        self._run = replace(record, state=own.state, reason=own.reason, **times)

    def event_for(self, change: Change) -> RunChanged | TaskChanged:
        return self._of_task(change, change.key) if change.key else self._of_run(change)

    def _of_run(self, change: Change) -> RunChanged:
        state, previous, at = RunState(change.state), self._previous, change.at
        run = replace(self._run, state=state, reason=change.reason, ended_at=at if state.finished else None)
        if state is RunState.QUEUED:
            run.queued_at, run.started_at = at, None
            self._clear_number += previous is not None
        elif state is RunState.RUNNING and previous is not RunState.RUNNING:
            run.started_at = at
        self._run, self._previous = run, state
        return RunChanged(at=at, run=run, previous=previous, clear_number=self._clear_number)

    def _of_task(self, change: Change, key: TaskKey) -> TaskChanged:
        state, at = TaskState(change.state), change.at
        before = self._tasks.get(key) or _Task(TaskState.PENDING, self._run.started_at or at)
        ends = state not in _WITHIN_TRY
        started_at = before.started_at if ends or before.try_number == change.try_number else None
        instance = TaskInstanceRecord(
            task_id=key.task_id,
            map_index=key.map_index,
            state=state,
            reason=change.reason,
            try_number=before.try_number if started_at else change.try_number,
            resumes=started_at is not None,
            started_at=started_at or (at if state is TaskState.RUNNING else None),
            ended_at=at if ends and started_at else None,
        )
        self._tasks[key] = _Task(state, at, change.try_number, None if ends else instance.started_at)
        is_first_start = state is TaskState.RUNNING and not self._has_started_task
        self._has_started_task |= is_first_start
        return TaskChanged(
            at=at,
            run=self._run,
            clear_number=self._clear_number,
            instance=instance,
            previous=before.state,
            previous_at=before.since,
            is_first_start=is_first_start,
        )
