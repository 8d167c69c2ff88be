"""The events that drive a run's state machine, and the changes that it returns."""

from msgspec import Struct, field

from turnout.core.approvals.questions import Answer, Question, QuestionRecord
from turnout.core.graph import Resources
from turnout.core.reasons import Completed, Decided, Failure, GroupRetried, Halt, Hold, Reason, SkippedItself
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState
from turnout.core.task_links import OtherRuns


class Deferral(Struct, frozen=True, omit_defaults=True):
    """A trigger to wait on, and how to go on afterwards. Arguments and payloads are encoded as in values.py."""

    trigger: str
    trigger_kwargs: str
    method: str
    kwargs: str
    # Set once the wait is over.
    result: "TriggerResult | None" = None
    # Set if the task waits for a person. It has no trigger then.
    question: Question | None = None


class TriggerResult(Struct, frozen=True, omit_defaults=True):
    payload: str | None = None
    # Set by a trigger that ends its task itself.
    ends_as: TaskState | None = None
    error: str | None = None
    timed_out: bool = False
    answer: Answer | None = None


class Succeeded(Struct, frozen=True, tag="Succeeded"):
    reason: Completed | Decided = Completed()
    # How many items the output gives to a task that is mapped over it.
    items: int = 0


class Skipped(Struct, frozen=True, tag="Skipped"):
    reason: SkippedItself


class Failed(Struct, frozen=True, tag="Failed"):
    reason: Failure
    may_retry: bool = True
    # If set, this replaces the task's retry delay.
    delay: float | None = None


class PokeLater(Struct, frozen=True, tag="PokeLater"):
    at: float
    awaits: OtherRuns | None = None


class Deferred(Struct, frozen=True, tag="Deferred"):
    deferral: Deferral
    timeout_at: float | None = None
    awaits: OtherRuns | None = None


class NeverStarted(Struct, frozen=True, tag="NeverStarted"):
    """The launch was stored, but the run's owner died before a process started it."""


Outcome = Succeeded | Skipped | Failed | PokeLater | Deferred | NeverStarted


class Begin(Struct, frozen=True):
    """Starts the run, or continues one that was restored from the database."""

    held_by: Hold | None = None


class Held(Struct, frozen=True):
    """A scheduled task that is about to be admitted has had to wait. The reason for its launch will say for what."""

    key: TaskKey
    by: Hold


class Placed(Struct, frozen=True):
    """The resources that task_instance_mutation_hook has given these scheduled tasks for their next try."""

    claims: dict[TaskKey, Resources]


class Admit(Struct, frozen=True):
    """There is a slot for this scheduled task. With a `queue`, it waits there for a worker."""

    key: TaskKey
    queue: str | None = None


class Claimed(Struct, frozen=True):
    """A worker has claimed a queued task. `at` is by the worker's clock."""

    key: TaskKey
    launch: int
    worker: str
    at: float


class Ended(Struct, frozen=True):
    """A task's process has ended. `launch` identifies the process, so a late or repeated event changes nothing."""

    key: TaskKey
    launch: int
    outcome: Outcome


class Fired(Struct, frozen=True):
    """A deferred task's trigger has fired."""

    key: TaskKey
    launch: int
    result: TriggerResult


class Tick(Struct, frozen=True):
    """Time has passed."""


class Stop(Struct, frozen=True):
    """Ends the run's work. With `runs_teardowns`, what its setups have made is torn down before the run ends."""

    reason: Halt
    runs_teardowns: bool = True


class GiveWay(Struct, frozen=True):
    """Sends a run in which nothing is running back to the queue, so that the earlier run `run_id` has room."""

    run_id: str


class Resume(Struct, frozen=True):
    """The version of its DAG that a run goes on with after a clearing or a marking."""

    version_id: int
    # If not, a run that has to queue begins with its DAG as it is by then.
    is_pinned: bool = False


class Clear(Struct, frozen=True, tag="Clear"):
    """A user wants these tasks to run again."""

    keys: tuple[TaskKey, ...]
    user: str | None = None
    # False if the subdags of these tasks stay as they are, or are cleared by requests of their own.
    with_subdags: bool = True
    # For a subdag: its run stays without an owner, and so does not begin, until the parent's task starts it.
    awaits_parent: bool = False
    # None leaves a running run with its version, and lets any other begin with the latest.
    resume: Resume | None = None
    # The digest of the preview that the user agreed to. If the run would now give another, the request is refused.
    expects: str | None = None


class Mark(Struct, frozen=True, tag="Mark"):
    """A user sets the state of these tasks."""

    keys: tuple[TaskKey, ...]
    state: TaskState
    user: str | None = None
    # Whether it is the whole run that is marked, whatever `keys` says.
    ends_run: bool = False
    # Whether downstream tasks that are upstream_failed because of these tasks are cleared.
    frees_downstream: bool = True
    # As for Clear.
    resume: Resume | None = None
    expects: str | None = None


class QueueRun(Struct, frozen=True, tag="QueueRun"):
    """A user sends a run that has ended back to the queue. Only the tasks that a stop cut off are cleared."""

    user: str | None = None


class FailRun(Struct, frozen=True, tag="FailRun"):
    """A user marks the run as failed, or cancels its backfill."""

    user: str | None = None
    backfill_id: int | None = None
    expects: str | None = None


class Respond(Struct, frozen=True, tag="Respond"):
    """A user answers the question that this launch asked. It is refused unless the task still waits for that."""

    key: TaskKey
    launch: int
    answer: Answer
    # The answer's params in a few words, with their secrets masked.
    params_shown: str = ""


class Refused(Struct, frozen=True, tag="Refused"):
    """A run's owner stores this in place of a request whose preview no longer holds, for its sender to find."""


class OwedCallback(Struct, frozen=True, tag="OwedCallback"):
    """The callback of a try whose process died. It is stored among the requests until it begins."""

    instance: "TaskInstanceRecord"
    cause: str


TaskChange = Clear | Mark | FailRun
Request = TaskChange | QueueRun | Respond
Event = Begin | Placed | Held | Admit | Claimed | Ended | Fired | Tick | Stop | GiveWay | Request


class Progress(Struct, frozen=True, omit_defaults=True):
    """How much a group has used of its retries and its timeout, or a task of its total_timeout."""

    retries: int = 0
    started_at: float | None = None


class TaskInstanceRecord(Struct, kw_only=True):
    """One task in one run, or one index of it. A mapped task has a single record, at UNMAPPED, until it expands."""

    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.PENDING
    reason: Reason | None = None
    try_number: int = 0
    # The last try that may be followed by another.
    max_tries: int = 0
    # The number of processes started so far. One try of a sensor may take many.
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
    # The resources that task_instance_mutation_hook gave this try. They replace those of the task.
    claim: Resources | None = None
    # By the id of the task, or of a group around it. Copies of a record share this, so it is never changed in place.
    progress: dict[str, Progress] | None = None

    @property
    def callback_state(self) -> TaskState:
        """The state that its last try ended in, even if its group's retry has undone that at once."""
        return self.reason.was if isinstance(self.reason, GroupRetried) else self.state

    @property
    def was_deferred(self) -> bool:
        """Whether it has waited for a trigger. Unlike a wait for a person, that counts towards execution_timeout."""
        return self.deferral is not None and self.deferral.question is None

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
    # The version that the run had. The store adds it to a change that launches a task.
    version_id: int | None = None


class Step(Struct):
    """All consequences of one event."""

    changes: list[Change] = field(default_factory=list)
    # The instances to write and to delete. One that was removed and then added again is in both.
    touched: dict[TaskKey, TaskInstanceRecord] = field(default_factory=dict)
    removed: list[TaskKey] = field(default_factory=list)
    # The tasks whose XComs must be deleted.
    cleared: list[TaskKey] = field(default_factory=list)
    # For after the commit: the tasks that need a slot, and those whose process or trigger must stop.
    ready: list[TaskKey] = field(default_factory=list)
    stop: list[TaskKey] = field(default_factory=list)
    # The version that the run has moved to, if it has.
    version_id: int | None = None
    # Whether the event was a request whose preview no longer holds, or an answer that came too late.
    is_refused: bool = False
    # The questions that were asked or answered.
    questions: tuple[QuestionRecord, ...] = ()
