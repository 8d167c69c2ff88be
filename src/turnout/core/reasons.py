"""Why a task or a run changed state. A reason is stored with the change, and put into words only when someone asks.

Reasons are stored, so a tag or a field keeps its meaning, and a new field needs a default.
"""

from typing import Literal

from msgspec import Struct

from turnout.core.gates import Purpose
from turnout.core.graph import Location
from turnout.core.rules import TriggerRule
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.task_links import OtherRuns, TaskOfRun

HowDecided = Literal["branch", "short_circuit", "approval", "skip"]


class _Reason(Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    pass


class UpstreamStates(Struct, frozen=True, array_like=True):
    """The upstream tasks that were in one state: their count, and the keys of the first few."""

    state: TaskState
    count: int
    first: tuple[TaskKey, ...]


class Ruled(_Reason, frozen=True, tag="Ruled"):
    """A trigger rule over `total` tasks let this task run, or ended it. `witnesses` are the tasks that decided it."""

    rule: TriggerRule
    total: int = 0
    witnesses: tuple[UpstreamStates, ...] = ()
    purpose: Purpose = Purpose.RULE
    # For a skip: whether it passes on an own skip. See `is_own_skip`.
    follows_own_skip: bool = False


class Hold(Struct, frozen=True, omit_defaults=True):
    """What last kept a run or a task from starting: a limit, by the name of its setting, or one of those below."""

    # Also "paused", "depends_on_past", "import", and "earlier_process" for a callback or a try that is being stopped.
    name: str
    pool: str | None = None


class Queued(_Reason, frozen=True, tag="Queued"):
    queue: str
    held_by: Hold | None = None


class Started(_Reason, frozen=True, tag="Started"):
    worker: str | None = None
    held_by: Hold | None = None


class WaitOver(_Reason, frozen=True, tag="WaitOver"):
    waited_for: Literal["retry_delay", "next_poke", "trigger", "timeout", "restart", "version"]


class Completed(_Reason, frozen=True, tag="Completed"):
    """The task ran and succeeded."""


class NothingToDo(_Reason, frozen=True, tag="NothingToDo"):
    """The task is empty, and succeeded without a process."""


class Decided(_Reason, frozen=True, tag="Decided"):
    """The task succeeded, and skips others. `returned` is the repr of the value that decided which."""

    how: HowDecided
    returned: str
    skips: tuple[str, ...]


class SkippedBy(_Reason, frozen=True, tag="SkippedBy"):
    decider: TaskKey
    how: HowDecided
    returned: str


class SkippedItself(_Reason, frozen=True, tag="SkippedItself"):
    message: str
    where: Location | None = None


class NothingToMap(_Reason, frozen=True, tag="NothingToMap"):
    sources: tuple[str, ...]


class TooLongToMap(_Reason, frozen=True, tag="TooLongToMap"):
    length: int
    limit: int


class Raised(_Reason, frozen=True, tag="Raised"):
    exception: str
    message: str
    where: Location | None = None
    # The task's process never got as far as having a task, as when its file does not import.
    in_set_up: bool = False


class Died(_Reason, frozen=True, tag="Died"):
    """The process ended without a result. A negative status is a signal, and None an unknown status."""

    status: int | None


class Overran(_Reason, frozen=True, tag="Overran"):
    """The task ignored its execution_timeout, and was killed."""

    seconds: float


class TimedOut(_Reason, frozen=True, tag="TimedOut"):
    """The task's total_timeout has passed or, if `group` is set, the timeout of that group."""

    seconds: float
    group: str | None = None


class GroupRetried(_Reason, frozen=True, tag="GroupRetried"):
    """The task had ended as `was`, and runs again in the next try of its group, because `culprit` failed."""

    group: str
    try_number: int
    tries: int
    culprit: TaskKey
    was: TaskState


class Lost(_Reason, frozen=True, tag="Lost"):
    """The try was running when the run's owner died or, if `worker` is set, when that worker died."""

    worker: str | None = None


class NotClaimed(_Reason, frozen=True, tag="NotClaimed"):
    """No worker took the try from its queue within [scheduler] task_queued_timeout."""

    queue: str
    seconds: float
    has_workers: bool = False


class Rescheduled(_Reason, frozen=True, tag="Rescheduled"):
    """A sensor in reschedule mode will poke again later."""

    awaits: OtherRuns | None = None


class WaitingOnTrigger(_Reason, frozen=True, tag="WaitingOnTrigger"):
    trigger: str
    awaits: OtherRuns | None = None


class Asked(_Reason, frozen=True, tag="Asked"):
    """The task waits for a person's answer."""

    subject: str


class Responded(_Reason, frozen=True, tag="Responded"):
    """With no `user`, the time for an answer ran out, and `chosen` are the defaults, if there are any."""

    user: str | None = None
    chosen: tuple[str, ...] = ()
    params_shown: str = ""


class Interrupted(_Reason, frozen=True, tag="Interrupted"):
    signal: str


class RunTimedOut(_Reason, frozen=True, tag="RunTimedOut"):
    seconds: float


class FailedFast(_Reason, frozen=True, tag="FailedFast"):
    culprit: TaskKey


class Unloadable(_Reason, frozen=True, tag="Unloadable"):
    error: str


class RunMarkedFailed(_Reason, frozen=True, tag="RunMarkedFailed"):
    user: str | None = None


class BackfillCancelled(_Reason, frozen=True, tag="BackfillCancelled"):
    backfill_id: int
    user: str | None = None


class Stopping(_Reason, frozen=True, tag="Stopping"):
    """The run has been stopped, and ends when its teardowns have. Unless it `fails`, it was marked as a success."""

    cause: "Halt | Marked"
    since: float
    fails: bool = True


class GaveWay(_Reason, frozen=True, tag="GaveWay"):
    """The run went back to the queue, because it depends on an earlier run that had no room to begin."""

    run_id: str


class AwaitsBackfill(_Reason, frozen=True, tag="AwaitsBackfill"):
    """A backfill will clear the run when its turn comes. The `earlier` fields are for putting it back as it was."""

    backfill_id: int
    user: str | None
    keeps_version: bool
    earlier_state: RunState
    earlier_reason: "Reason | None"
    earlier_started_at: float | None
    earlier_ended_at: float | None
    earlier_backfill_id: int | None


class Removed(_Reason, frozen=True, tag="Removed"):
    """The run has moved to a version without this task, which was in the state `was`."""

    was: TaskState


class Triggered(_Reason, frozen=True, tag="Triggered"):
    by: str
    # The task that asked for the run.
    source: TaskOfRun | None = None
    # The names of the first few assets whose updates started it, and how many those assets are.
    assets: tuple[str, ...] = ()
    asset_count: int = 0


class Cleared(_Reason, frozen=True, tag="Cleared"):
    user: str | None = None
    # For a run: it begins again with the version that it has, and not with its DAG as it is by then.
    keeps_version: bool = False
    # For a teardown: it has yet to undo what a setup made before the clearing, so it runs whatever that does next.
    is_owed: bool = False


class Marked(_Reason, frozen=True, tag="Marked"):
    user: str | None = None


class FromAirflow(_Reason, frozen=True, tag="FromAirflow"):
    """The state is as Airflow recorded it, which keeps no reasons."""


class LeavesEnded(_Reason, frozen=True, tag="LeavesEnded"):
    """The leaf tasks decided the run's state. `failed` counts all failed tasks, which a successful run may have."""

    failed_leaves: tuple[UpstreamStates, ...] = ()
    failed: UpstreamStates | None = None


Failure = Raised | Died | Overran | Lost | NotClaimed
Halt = Interrupted | RunTimedOut | FailedFast | Unloadable | RunMarkedFailed | BackfillCancelled
_Start = Triggered | Ruled | Queued | Started | WaitOver | Responded
_Success = Completed | NothingToDo | Decided
_Skip = SkippedBy | SkippedItself | NothingToMap
_Wait = Rescheduled | WaitingOnTrigger | Asked
_Limit = TooLongToMap | TimedOut | GroupRetried
_OfRun = LeavesEnded | Stopping | GaveWay | AwaitsBackfill
_FromOutside = Cleared | Marked | Removed | FromAirflow
Reason = _Start | _Success | _Skip | _Wait | Failure | Halt | _Limit | _FromOutside | _OfRun


def is_own_skip(reason: Reason | None) -> bool:
    """Whether a path skipped itself, as opposed to not being chosen.

    A path is not chosen if a branch passed it over, if its rule waited for a failure that never came, or if the file
    gives it nothing to map over.
    """
    match reason:
        case Ruled():
            return reason.follows_own_skip
        case SkippedBy(how="branch") | NothingToMap(sources=()):
            return False
    return True
