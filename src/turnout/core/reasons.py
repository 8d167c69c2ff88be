"""Why a task or a run changed state. A reason is stored with the change, and put into words only when someone asks.

Reasons are stored, so a tag or a field keeps its meaning, and a new field needs a default.
"""

from typing import Literal

from msgspec import Struct

from turnout.core.gates import Purpose
from turnout.core.graph import Location
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskKey, TaskState


class _Reason(Struct, frozen=True, omit_defaults=True, tag_field="kind"):
    pass


class UpstreamStates(Struct, frozen=True, array_like=True):
    """The tasks that were in one state: how many, and the first few by name."""

    state: TaskState
    count: int
    first: tuple[TaskKey, ...]


class Ruled(_Reason, frozen=True, tag="Ruled"):
    """A rule over `total` tasks let this one run, or ended it."""

    rule: TriggerRule
    total: int = 0
    witnesses: tuple[UpstreamStates, ...] = ()
    purpose: Purpose = Purpose.RULE


class Queued(_Reason, frozen=True, tag="Queued"):
    queue: str


class Started(_Reason, frozen=True, tag="Started"):
    worker: str | None = None


class WaitOver(_Reason, frozen=True, tag="WaitOver"):
    waited_for: Literal["retry_delay", "next_poke", "trigger", "timeout", "restart"]


class Completed(_Reason, frozen=True, tag="Completed"):
    pass


class NothingToDo(_Reason, frozen=True, tag="NothingToDo"):
    pass


class Decided(_Reason, frozen=True, tag="Decided"):
    """The task succeeded, and skips others. `returned` is the repr of what it decided by."""

    how: Literal["branch", "short_circuit", "skip"]
    returned: str
    skips: tuple[str, ...]


class SkippedBy(_Reason, frozen=True, tag="SkippedBy"):
    decider: TaskKey
    how: Literal["branch", "short_circuit", "skip"]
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


class Died(_Reason, frozen=True, tag="Died"):
    """The process ended without a result. A negative status is a signal; None means that nobody saw it end."""

    status: int | None


class Overran(_Reason, frozen=True, tag="Overran"):
    """The task ignored its execution_timeout, and was killed."""

    seconds: float


class Lost(_Reason, frozen=True, tag="Lost"):
    """The try was under way when the run's owner died or, if one is named, its worker."""

    worker: str | None = None


class Rescheduled(_Reason, frozen=True, tag="Rescheduled"):
    pass


class WaitingOnTrigger(_Reason, frozen=True, tag="WaitingOnTrigger"):
    trigger: str


class Interrupted(_Reason, frozen=True, tag="Interrupted"):
    signal: str


class RunTimedOut(_Reason, frozen=True, tag="RunTimedOut"):
    seconds: float


class FailedFast(_Reason, frozen=True, tag="FailedFast"):
    culprit: TaskKey


class Unloadable(_Reason, frozen=True, tag="Unloadable"):
    error: str


class Triggered(_Reason, frozen=True, tag="Triggered"):
    by: str


class Cleared(_Reason, frozen=True, tag="Cleared"):
    user: str | None = None


class Marked(_Reason, frozen=True, tag="Marked"):
    user: str | None = None


class LeavesEnded(_Reason, frozen=True, tag="LeavesEnded"):
    """The run ended as its last tasks did. `failed` counts failed tasks anywhere, which a successful run may have."""

    failed_leaves: tuple[UpstreamStates, ...] = ()
    failed: UpstreamStates | None = None


Failure = Raised | Died | Overran | Lost
Halt = Interrupted | RunTimedOut | FailedFast | Unloadable
Reason = (
    Failure
    | Halt
    | Ruled
    | Queued
    | Started
    | WaitOver
    | Completed
    | NothingToDo
    | Decided
    | SkippedBy
    | SkippedItself
    | NothingToMap
    | TooLongToMap
    | Rescheduled
    | WaitingOnTrigger
    | Triggered
    | Cleared
    | Marked
    | LeavesEnded
)
