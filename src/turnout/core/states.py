"""The states of tasks and runs, and the moves that a task may make between them."""

from typing import NamedTuple

from turnout.core.backports import StrEnum

UNMAPPED = -1


class TaskKey(NamedTuple):
    """One task instance within a run."""

    task_id: str
    map_index: int = UNMAPPED

    def __str__(self) -> str:
        return self.task_id if self.map_index == UNMAPPED else f"{self.task_id}[{self.map_index}]"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"

    @property
    def finished(self) -> bool:
        return self in (RunState.SUCCESS, RunState.FAILED)


class TaskState(StrEnum):
    PENDING = "none"
    SCHEDULED = "scheduled"
    # Sent to the workers, and not yet taken by one.
    QUEUED = "queued"
    RUNNING = "running"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"
    # The run has moved to a version of its DAG without this task. No rule sees it any longer.
    REMOVED = "removed"

    @property
    def finished(self) -> bool:
        return self in FINISHED or self == "removed"

    @property
    def public(self) -> str | None:
        """The state as Airflow shows it, which is None for a pending task."""
        return None if self is TaskState.PENDING else self.value


FAILURES = frozenset({TaskState.FAILED, TaskState.UPSTREAM_FAILED})
FINISHED = FAILURES | {TaskState.SUCCESS, TaskState.SKIPPED}
LAUNCHED = frozenset({TaskState.QUEUED, TaskState.RUNNING})
PAUSED = frozenset({TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE, TaskState.DEFERRED, TaskState.AWAITING_INPUT})

# Only a clearing, a marking or a group's retry moves a task in any other way.
MOVES: dict[TaskState, frozenset[TaskState]] = {
    TaskState.PENDING: FINISHED | {TaskState.SCHEDULED},
    TaskState.SCHEDULED: LAUNCHED | {TaskState.FAILED, TaskState.SKIPPED},
    TaskState.QUEUED: frozenset({TaskState.RUNNING, TaskState.SCHEDULED, TaskState.FAILED, TaskState.SKIPPED}),
    TaskState.RUNNING: FINISHED - {TaskState.UPSTREAM_FAILED} | PAUSED | {TaskState.SCHEDULED},
    **dict.fromkeys(PAUSED, frozenset({TaskState.SCHEDULED, TaskState.FAILED, TaskState.SKIPPED})),
    **dict.fromkeys(FINISHED, frozenset()),
}
