"""What a ticket tells a worker to do, and what comes back."""

import msgspec
from msgspec import Struct

from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.runner.ipc.protocol import TaskResult


class AssignmentPayload(Struct, frozen=True):
    run: RunRecord
    instance: TaskInstanceRecord
    inputs: dict[str, str]
    # The same for all tasks of a run, until it is cleared. What a worker remembers of the run holds for as long.
    era: str
    # The scheduler's. The worker's own takes its place in paths.
    dags_folder: str


encode = msgspec.msgpack.encode
decode_payload = msgspec.msgpack.Decoder(AssignmentPayload).decode
decode_result = msgspec.msgpack.Decoder(TaskResult).decode
