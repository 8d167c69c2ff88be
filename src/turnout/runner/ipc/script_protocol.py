"""The messages between a script and its script server. The script sends one Call at a time, and each gets a Reply."""

from typing import Any

import msgspec
from msgspec import Struct

from turnout.core.events import TaskInstanceRecord
from turnout.core.facts import DagFacts
from turnout.core.graph import Graph
from turnout.core.reasons import Reason
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.task_requests import ApiRequest, CountItems, PullItem, PushXCom
from turnout.runner.ipc.protocol import InvalidMessage
from turnout.runner.ipc.statements import Statement


class _Message(Struct, frozen=True, tag=True):
    pass


class InRun(_Message, frozen=True):
    """A request that has a meaning only within a run."""

    run: int
    graph: Graph
    request: PushXCom | PullItem | CountItems


class CreateRun(_Message, frozen=True):
    """Returns RunRecord."""

    graph: Graph
    file: DagFile
    run: RunRecord


class BeginTry(_Message, frozen=True):
    """Returns tuple[RunRecord, TaskInstanceRecord]. `at` is by the script's clock, which a test may have set."""

    graph: Graph
    file: DagFile
    run_id: str
    task: TaskKey
    at: float


class EndTry(_Message, frozen=True):
    run: RunRecord
    instance: TaskInstanceRecord
    state: TaskState
    reason: Reason
    xcoms: dict[str, str]
    at: float


class RunDag(_Message, frozen=True):
    """Returns RunRecord, when the run has ended. Until then, the server sends WantsForkServer and Printed."""

    dag_id: str
    file: DagFile
    logical_date: float | None
    # By the script's clock.
    now: float
    # JSON.
    conf: str
    # The tasks that succeed without running.
    marked: frozenset[str]
    is_terminal: bool


class Simulate(_Message, frozen=True):
    """Returns EndedRun. The last five fields are those of a Scenario."""

    graph: Graph
    facts: DagFacts
    choose: dict[str, tuple[str, ...] | bool]
    fail: tuple[str, ...]
    skip: tuple[str, ...]
    slow: tuple[str, ...]
    items: dict[str, int]


class ReadRun(_Message, frozen=True):
    """Returns tuple[EndedRun, dict[str, str]], with the encoded return values by the name of their task."""

    run: RunRecord


class EndedRun(Struct, frozen=True):
    """Enough to explain a real or simulated run, even when its database is gone."""

    graph: Graph
    name: str
    state: RunState
    reason: Reason | None
    instances: list[TaskInstanceRecord]
    # The fields of each Change. Its state is text here, since it may be that of a task or of the run.
    history: list[tuple[TaskKey | None, int, str, Reason, float]]
    file: DagFile | None
    # By the name of the task.
    states: dict[str, TaskState]


class Explain(_Message, frozen=True):
    """Returns str, about the task or else the run."""

    run: EndedRun
    task: str | None


class Prove(_Message, frozen=True):
    """Returns what is wrong with the rule, or None if it holds."""

    graph: Graph
    facts: DagFacts
    path: str
    statement: Statement
    given: Statement | None
    # If not, the statement is never to be true.
    always: bool


class Check(_Message, frozen=True):
    """Returns list[tuple[str, str]]: the severity and the text of each finding."""

    graph: Graph
    facts: DagFacts
    file: DagFile


ScriptRequest = (
    ApiRequest | Prove | Check | InRun | CreateRun | BeginTry | EndTry | RunDag | Simulate | ReadRun | Explain
)


class Call(_Message, frozen=True):
    request: ScriptRequest


class Surroundings(_Message, frozen=True):
    """All that decides the home and the settings. It holds for later calls on the connection, and gets no reply."""

    environment: dict[bytes, bytes]
    folder: bytes | None
    # The section, key and value of each line of airflow.cfg, with the changes that conf.set() has made.
    config: list[tuple[str, str, str]]


class Interrupt(_Message, frozen=True):
    """The script has received a signal during RunDag. It gets no reply."""

    signal: int


class WantsForkServer(_Message, frozen=True):
    """Tells the script to fork. It comes with the socket on which the child is to serve as the fork server."""


class Printed(_Message, frozen=True):
    text: str


class Reply(_Message, frozen=True):
    value: Any = None
    error: str | None = None
    # Whether the error is AlreadyExists.
    is_duplicate: bool = False


FromScript = Call | Surroundings | Interrupt | InvalidMessage
ToScript = Reply | WantsForkServer | Printed

_FROM_SCRIPT: msgspec.msgpack.Decoder[FromScript] = msgspec.msgpack.Decoder(FromScript)
_TO_SCRIPT: msgspec.msgpack.Decoder[ToScript] = msgspec.msgpack.Decoder(ToScript)

decode_to_script = _TO_SCRIPT.decode


def decode_from_script(data: bytearray) -> FromScript:
    try:
        return _FROM_SCRIPT.decode(data)
    except msgspec.DecodeError as error:
        return InvalidMessage(f"An argument has the wrong type: {error}.")
