"""The messages between a supervisor and the processes that run user code for it.

A new process waits for a Load or for Work. It may then send requests, one at a time, and each gets an ApiResponse.
Whatever the supervisor sends has been committed first.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from turnout.core.assets import AssetEvent
from turnout.core.deadlines import DeadlineTimer, MissedDeadline
from turnout.core.events import Deferral, Outcome, TaskInstanceRecord, TriggerResult
from turnout.core.facts import DagFacts, PluginFacts
from turnout.core.graph import Graph, Resources
from turnout.core.records import DagFile, RunRecord, Stamp
from turnout.core.task_links import LinkPlugins
from turnout.core.task_requests import ApiRequest, PullItem
from turnout.core.timetables import Interval, Plan, Window

# Raise it with any change that a process of the release before would misread.
PROTOCOL = 2


class _Message(Struct, frozen=True, omit_defaults=True):
    pass


class Hello(_Message, frozen=True, tag="Hello"):
    """The first message to a fork server, from it, and to a fallback server. Its form must never change."""

    protocol: int


def mismatch(*, running: int, installed: int) -> str | None:
    if running == installed:
        return None
    return (
        f"Turnout has been upgraded under a running process, which speaks protocol {running}, while the installed "
        f"release speaks {installed}. Restart the scheduler and the workers."
    )


class Fork(_Message, frozen=True, tag="Fork"):
    """Tells the fork server or a DAG process to fork. It comes with the socket that the child is to use."""

    child: int
    # For a DAG process: the sources of listeners that it is to import first, if that is safe. It replies with Shared.
    listeners: tuple[str, ...] = ()
    # Whether the child is to read the code of a DAG file's tasks, for `check`.
    inspects: bool = False


class Shared(_Message, frozen=True, tag="Shared"):
    files_read: tuple[Stamp, ...]


class Forked(_Message, frozen=True, tag="Forked"):
    child: int
    pid: int


class Exited(_Message, frozen=True, tag="Exited"):
    """A negative status is the number of a signal. None means that the process could not be started."""

    child: int
    status: int | None


class Preload(_Message, frozen=True, tag="Preload"):
    """Tells a new process to import these libraries, reply with Preloaded, and then serve as a fork server."""

    modules: tuple[str, ...]
    unshared: tuple[str, ...]
    # These and others that are yet to be imported. None may be imported before its turn by one of the others.
    in_order: tuple[str, ...] = ()


class Preloading(_Message, frozen=True, tag="Preloading"):
    module: str


class Refusal(_Message, frozen=True):
    """Why a module cannot be preloaded."""

    module: str
    reason: str
    # Whether the same holds for every library that imports it.
    spreads: bool = True
    # Whether it has left the process unfit to be forked. The process then imports no more, and exits.
    spoils: bool = True
    # It is to be tried again, after the others.
    is_early: bool = False


class Preloaded(_Message, frozen=True, tag="Preloaded"):
    refusals: tuple[Refusal, ...] = ()
    files_read: tuple[Stamp, ...] = ()


class Imported(_Message, frozen=True, tag="Imported"):
    """The installed modules that user code has imported, each after those that it needs."""

    modules: tuple[str, ...] = ()
    not_preloaded: tuple[str, ...] = ()
    # The most that importing those can have taken.
    seconds: float = 0.0
    # Why the file cannot use the fork server that has the libraries.
    conflict: str | None = None


class Load(_Message, frozen=True, tag="Load"):
    """Tells a new process to import the file, reply with Loaded, and then serve as the file's DAG process."""

    file: DagFile
    # Whether to run the static analysis of the tasks' code.
    inspect: bool = False


class Importing(_Message, frozen=True, tag="Importing"):
    """A DAG process says that its next step may take this long, in place of [core] dagbag_import_timeout."""

    seconds: float


class Loaded(_Message, frozen=True, tag="Loaded"):
    graphs: tuple[Graph, ...] = ()
    error: str | None = None
    # The files that the import read, besides the DAG file itself.
    files_read: tuple[Stamp, ...] = ()
    # The reason why tasks must not be forked from this process, if there is one.
    unforkable: str | None = None
    facts: tuple[DagFacts, ...] = ()
    # The errors of the DAGs that a cluster policy rejected. Those DAGs are not in `graphs`.
    refused: str | None = None
    # These two are set only in reply to a Load of the plugins.
    plugins: tuple[PluginFacts, ...] = ()
    plugin_errors: dict[str, str] = {}
    timed_out: bool = False

    @property
    def import_error(self) -> str | None:
        return self.error or self.refused


class _Work(_Message, frozen=True, kw_only=True):
    # This is set if the process was not forked from a DAG process, and so must import the file itself.
    file: DagFile | None = None
    # Set in its place for a try whose file hangs when it is imported. The try then fails at once.
    import_error: str | None = None


class RunTry(_Work, frozen=True, kw_only=True, tag="RunTry"):
    run: RunRecord
    instance: TaskInstanceRecord
    log: str
    # The path of the status file.
    status_path: str | None = field(default=None, name="receipt")
    # The return values of some upstream tasks, which saves the requests for them.
    inputs: dict[str, str] = {}
    # An index of a mapped task is sure to request its item, so that request comes here with its response.
    item: tuple[PullItem, str] | None = None
    # The sources of the plugins whose listeners have hooks for tasks. None if that is not known yet.
    listeners: tuple[str, ...] | None = ()
    # None if that is not known yet.
    link_plugins: LinkPlugins | None = {}


class TaskResult(_Message, frozen=True, tag="Report"):
    """How a try ended. A process that `lingers`, for callbacks or to end its children, gets the new state in reply."""

    outcome: Outcome
    xcoms: dict[str, str] = {}
    lingers: bool = False
    was_cut_short: bool = False
    asset_events: tuple[AssetEvent, ...] = ()
    # A JSON object, and what map_index_template gave. Both are masked.
    rendered_fields: str | None = None
    index_name: str | None = None


class RunCallback(_Work, frozen=True, kw_only=True, tag="RunCallback"):
    """Runs the callback for the run's state or, if `instance` is given, for a task whose own process has died."""

    run: RunRecord
    instance: TaskInstanceRecord | None
    log: str
    # Why the state was reached, in words. The callback finds it in its context.
    cause: str
    # With these, it sends the run's alerts for them, whatever the run's state.
    missed: tuple[MissedDeadline, ...] = ()


class AskDeadlines(_Work, frozen=True, kw_only=True, tag="AskDeadlines"):
    """Requests the times that only the DAG's code can give, for the DeadlineAlerts at these positions."""

    run: RunRecord
    alerts: tuple[int, ...]


class DeadlineTimes(_Message, frozen=True, tag="DeadlineTimes"):
    timers: tuple[DeadlineTimer, ...]


class AskTimetable(_Work, frozen=True, kw_only=True, tag="AskTimetable"):
    """Requests the data interval of a run that is triggered at `manual_at`, or else the runs that follow `last`."""

    dag_id: str
    manual_at: float | None = None
    last: Interval | None = None
    most: int = 1
    # With this, only the runs that are due by then.
    due_by: float | None = None
    # This replaces the DAG's own start and end dates.
    window: Window | None = None


class Planned(_Message, frozen=True, tag="Planned"):
    plans: tuple[Plan, ...] = ()
    manual: Interval | None = None
    error: str | None = None


class AskResources(_Work, frozen=True, kw_only=True, tag="AskClaims"):
    """Requests the resources that the mutation hook gives each instance. Each comes with its task's own `claim`."""

    run: RunRecord
    instances: tuple[TaskInstanceRecord, ...]


class TaskResources(_Message, frozen=True, tag="Claims"):
    claims: tuple[Resources, ...]


class TaskTest(_Work, frozen=True, kw_only=True, tag="TaskTest"):
    """All that is needed to test one task. As work for a forked process, it requests the rendered template fields."""

    file: DagFile
    graph: Graph
    # A stored run, whose conf and XComs the task sees, or one that is made up and has the id 0.
    run: RunRecord
    instance: TaskInstanceRecord
    # JSON that overrides the task's own params.
    params: str = "{}"
    environment: dict[str, str] = {}


class LookUp(_Work, frozen=True, kw_only=True, tag="LookUp"):
    file: DagFile
    what: Literal["variable", "connection", "connection test"]
    name: str


class AskPreview(_Work, frozen=True, kw_only=True, tag="AskPreview"):
    """Requests a Preview. `conf` is JSON, and without it no task's function is looked at."""

    file: DagFile
    dag_id: str
    conf: str | None = None


class Answered(_Message, frozen=True, tag="Answered"):
    """The reply to a TaskTest, a LookUp or an AskPreview."""

    value: Any = None
    error: str | None = None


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


class TriggersBlocked(_Message, frozen=True, tag="TriggersBlocked"):
    """The event loop of the triggers has stopped turning, or turns again. `wait` is the one that it is in, or -1."""

    is_blocked: bool
    wait: int = -1


class ApiResponse(_Message, frozen=True, tag="Answer"):
    value: Any = None
    error: str | None = None


class InvalidMessage(_Message, frozen=True, tag="Garbled"):
    """Replaces a message that cannot be decoded, because user code has put a value of the wrong type in it."""

    problem: str


_Question = AskTimetable | AskDeadlines | AskResources | AskPreview | TaskTest | LookUp
Work = RunTry | RunCallback | _Question | WatchTriggers
Downward = Hello | Preload | Load | Work | Fork | Watch | Unwatch | ApiResponse
_Progress = Hello | TriggersBlocked | Forked | Shared | Exited | Preloading | Preloaded | Importing | Imported | Loaded
_Reply = Planned | DeadlineTimes | TaskResources | Answered
Upward = _Progress | TaskResult | _Reply | TriggerFired | ApiRequest | InvalidMessage

_DOWNWARD: msgspec.msgpack.Decoder[Downward] = msgspec.msgpack.Decoder(Downward)
_UPWARD: msgspec.msgpack.Decoder[Upward] = msgspec.msgpack.Decoder(Upward)

decode_downward = _DOWNWARD.decode


def decode_upward(data: bytearray) -> Upward:
    try:
        return _UPWARD.decode(data)
    except msgspec.DecodeError as error:
        return InvalidMessage(f"An argument has the wrong type: {error}.")
