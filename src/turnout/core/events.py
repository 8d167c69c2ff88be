"""What goes into a run, and what comes out."""

from msgspec import Struct, field

from turnout.core.graph import Resources
from turnout.core.reasons import Completed, Decided, Failure, Halt, Reason, SkippedItself
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState


class Deferral(Struct, frozen=True, omit_defaults=True):
    """A trigger to wait on, and how to go on afterwards. Arguments and payloads are encoded as in values.py."""

    trigger: str
    trigger_kwargs: str
    method: str
    kwargs: str
    # Set once the wait is over.
    result: "TriggerResult | None" = None


class TriggerResult(Struct, frozen=True, omit_defaults=True):
    payload: str | None = None
    # Set by a trigger that ends its task itself.
    ends_as: TaskState | None = None
    error: str | None = None
    timed_out: bool = False


class Succeeded(Struct, frozen=True, tag="Succeeded"):
    reason: Completed | Decided = Completed()
    # How many items the output gives to a task that is mapped over it.
    items: int = 0


class Skipped(Struct, frozen=True, tag="Skipped"):
    reason: SkippedItself


class Failed(Struct, frozen=True, tag="Failed"):
    reason: Failure
    may_retry: bool = True
    # In place of the task's own delay before the next try.
    delay: float | None = None


class PokeLater(Struct, frozen=True, tag="PokeLater"):
    at: float


class Deferred(Struct, frozen=True, tag="Deferred"):
    deferral: Deferral
    timeout_at: float | None = None


class NeverStarted(Struct, frozen=True, tag="NeverStarted"):
    """The launch was stored, but its owner died before any process took it up."""


Outcome = Succeeded | Skipped | Failed | PokeLater | Deferred | NeverStarted


class Begin(Struct, frozen=True):
    """Start the run, or take up one that was restored."""


class Placed(Struct, frozen=True):
    """The cluster's mutation hook has said what these scheduled tasks need for their next try."""

    claims: dict[TaskKey, Resources]


class Admit(Struct, frozen=True):
    """There is a slot for this scheduled task. With a `queue`, it waits there for a worker."""

    key: TaskKey
    queue: str | None = None


class Claimed(Struct, frozen=True):
    """A worker has taken a queued task, at a time by its own clock."""

    key: TaskKey
    launch: int
    worker: str
    at: float


class Ended(Struct, frozen=True):
    """`launch` names the process that this is about, so a late or repeated message changes nothing."""

    key: TaskKey
    launch: int
    outcome: Outcome


class Fired(Struct, frozen=True):
    key: TaskKey
    launch: int
    result: TriggerResult


class Tick(Struct, frozen=True):
    """Time has passed."""


class Stop(Struct, frozen=True):
    reason: Halt


class Clear(Struct, frozen=True, tag="Clear"):
    """A user wants these tasks to run again."""

    keys: tuple[TaskKey, ...]
    user: str | None = None
    # False if the subdags of these tasks are to stay as they are, or have orders of their own.
    with_subdags: bool = True
    # For a subdag: its run then has no owner, and so does not begin, until the parent's task asks for it.
    awaits_parent: bool = False


class Mark(Struct, frozen=True, tag="Mark"):
    """A user says how these tasks have ended."""

    keys: tuple[TaskKey, ...]
    state: TaskState
    user: str | None = None
    # The run is then judged by its tasks at once, even if it is still queued or none of them has changed.
    ends_run: bool = False
    # Whether the tasks below, which a failure of these has stopped, now run.
    frees_downstream: bool = True


class QueueRun(Struct, frozen=True, tag="QueueRun"):
    """A user sends a run that has ended back to the queue, with its tasks as they are."""

    user: str | None = None


class FailRun(Struct, frozen=True, tag="FailRun"):
    """A user says that the run has failed."""

    user: str | None = None


Request = Clear | Mark | QueueRun | FailRun
Event = Begin | Placed | Admit | Claimed | Ended | Fired | Tick | Stop | Request


class TaskInstanceRecord(Struct, kw_only=True):
    """One task, or one index of a mapped task, in one run. Until it expands, a mapped task has one, at UNMAPPED."""

    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.PENDING
    reason: Reason | None = None
    try_number: int = 0
    # The last try that may be followed by another.
    max_tries: int = 0
    # Counts processes, since one try of a sensor may take many.
    launch: int = 0
    # Whether the next launch goes on with the current try.
    resumes: bool = False
    # How often the current try has been rescheduled.
    pokes: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    due_at: float | None = None
    items: int = 0
    deferral: Deferral | None = None
    # What task_instance_mutation_hook gave this try, in place of its task's own.
    claim: Resources | None = None

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.task_id, self.map_index)


class Change(Struct, frozen=True):
    """A new state for a task or, with no key, for the run."""

    key: TaskKey | None
    try_number: int
    state: TaskState | RunState
    reason: Reason
    at: float


class Step(Struct):
    """All consequences of one event."""

    changes: list[Change] = field(default_factory=list)
    # To store: instances that are new or changed, and those that are gone. One that went and came again is in both.
    touched: dict[TaskKey, TaskInstanceRecord] = field(default_factory=dict)
    removed: list[TaskKey] = field(default_factory=list)
    # Tasks whose XComs no longer hold.
    cleared: list[TaskKey] = field(default_factory=list)
    # To act on, once stored: tasks that want a slot, and tasks whose process or trigger must stop.
    ready: list[TaskKey] = field(default_factory=list)
    stop: list[TaskKey] = field(default_factory=list)
