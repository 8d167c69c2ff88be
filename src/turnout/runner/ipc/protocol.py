"""What the scheduler and the processes below it say to each other.

A new process waits for a Job. While it works it may ask Questions, one at a time, and each gets an Answer.
Whatever the scheduler sends has been committed first.
"""

from typing import Any

import msgspec
from msgspec import Struct

from turnout.core.assets import AssetEvent
from turnout.core.events import Deferral, Outcome, TaskInstanceRecord, TriggerResult
from turnout.core.facts import DagFacts, PluginFacts
from turnout.core.graph import Graph, Resources
from turnout.core.records import DagFile, RunRecord, Stamp
from turnout.core.task_requests import ApiRequest, PullItem
from turnout.core.timetables import Interval, Plan, Window


class _Message(Struct, frozen=True, omit_defaults=True):
    pass


class Fork(_Message, frozen=True, tag="Fork"):
    """To the base or a host. It comes with the socket that the new process is to use."""

    child: int


class Forked(_Message, frozen=True, tag="Forked"):
    child: int
    pid: int


class Exited(_Message, frozen=True, tag="Exited"):
    """A negative status is a signal. None: the process could not be made."""

    child: int
    status: int | None


class Load(_Message, frozen=True, tag="Load"):
    """Import the file, answer with Loaded, and then serve as its host."""

    file: DagFile
    # Whether to read the tasks' code for facts.
    inspect: bool = False


class Importing(_Message, frozen=True, tag="Importing"):
    """From a host: what it does next may take this long, in place of [core] dagbag_import_timeout."""

    seconds: float


class Loaded(_Message, frozen=True, tag="Loaded"):
    graphs: tuple[Graph, ...] = ()
    error: str | None = None
    # Besides the DAG file itself.
    files_read: tuple[Stamp, ...] = ()
    # Why tasks must not be forked from this import, if so.
    unforkable: str | None = None
    facts: tuple[DagFacts, ...] = ()
    # What cluster policies have against some of the file's DAGs, which are not among the graphs.
    refused: str | None = None
    # These two answer a Load of the plugins.
    plugins: tuple[PluginFacts, ...] = ()
    plugin_errors: dict[str, str] = {}

    @property
    def import_error(self) -> str | None:
        return self.error or self.refused


class _Work(_Message, frozen=True, kw_only=True):
    # Set for a process that does not come from a host, and so must import the file itself.
    file: DagFile | None = None


class RunTry(_Work, frozen=True, kw_only=True, tag="RunTry"):
    run: RunRecord
    instance: TaskInstanceRecord
    log: str
    receipt: str | None = None
    # What some of the upstream tasks returned, which saves asking for it.
    inputs: dict[str, str] = {}
    # For an index of a mapped task: the question that it is sure to ask, with the answer.
    item: tuple[PullItem, str] | None = None


class TaskResult(_Message, frozen=True, tag="Report"):
    """If the process `lingers`, for callbacks or to end its children, it is answered with the task's new state."""

    outcome: Outcome
    xcoms: dict[str, str] = {}
    lingers: bool = False
    was_cut_short: bool = False
    asset_events: tuple[AssetEvent, ...] = ()


class RunCallback(_Work, frozen=True, kw_only=True, tag="RunCallback"):
    """For the state of the run or, if given, of a task whose own process is gone."""

    run: RunRecord
    instance: TaskInstanceRecord | None
    log: str
    # In words, for the context.
    cause: str


class AskTimetable(_Work, frozen=True, kw_only=True, tag="AskTimetable"):
    """For the interval of a run that is triggered at `manual_at`, or else for the runs that follow `last`."""

    dag_id: str
    manual_at: float | None = None
    last: Interval | None = None
    most: int = 1
    # In place of the DAG's own dates.
    window: Window | None = None


class Planned(_Message, frozen=True, tag="Planned"):
    plans: tuple[Plan, ...] = ()
    manual: Interval | None = None
    error: str | None = None


class AskResources(_Work, frozen=True, kw_only=True, tag="AskClaims"):
    """What the cluster's mutation hook gives the next try of each. They come with their tasks' own claims."""

    run: RunRecord
    instances: tuple[TaskInstanceRecord, ...]


class TaskResources(_Message, frozen=True, tag="Claims"):
    claims: tuple[Resources, ...]


class WatchTriggers(_Work, frozen=True, kw_only=True, tag="WatchTriggers"):
    pass


class Watch(_Message, frozen=True, tag="Watch"):
    wait: int
    run: RunRecord
    instance: TaskInstanceRecord
    deferral: Deferral
    log: str


class Unwatch(_Message, frozen=True, tag="Unwatch"):
    wait: int


class TriggerFired(_Message, frozen=True, tag="TriggerFired"):
    wait: int
    result: TriggerResult


class ApiResponse(_Message, frozen=True, tag="Answer"):
    value: Any = None
    error: str | None = None


class InvalidMessage(_Message, frozen=True, tag="Garbled"):
    """In place of a message in which user code has put a value of the wrong type."""

    problem: str


Work = RunTry | RunCallback | AskTimetable | AskResources | WatchTriggers
Job = Load | Work
Downward = Job | Fork | Watch | Unwatch | ApiResponse
Upward = (
    Forked
    | Exited
    | Importing
    | Loaded
    | TaskResult
    | Planned
    | TaskResources
    | TriggerFired
    | ApiRequest
    | InvalidMessage
)

_DOWNWARD: msgspec.msgpack.Decoder[Downward] = msgspec.msgpack.Decoder(Downward)
_UPWARD: msgspec.msgpack.Decoder[Upward] = msgspec.msgpack.Decoder(Upward)

decode_downward = _DOWNWARD.decode


def decode_upward(data: bytearray) -> Upward:
    try:
        return _UPWARD.decode(data)
    except msgspec.DecodeError as error:
        return InvalidMessage(f"An argument has the wrong type: {error}.")
