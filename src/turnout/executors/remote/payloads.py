"""What an assignment tells a worker to do, and what comes back, as they are stored."""

import msgspec
from msgspec import Struct, field

from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.task_links import LinkPlugins
from turnout.runner.ipc.protocol import TaskResult


class AssignmentPayload(Struct, frozen=True):
    run: RunRecord
    instance: TaskInstanceRecord
    inputs: dict[str, str]
    # The same for all tasks of a run until it is cleared. The worker's XComCache of the run is valid for as long.
    cache_epoch: str = field(name="era")
    # The scheduler's DAGs folder. The worker replaces it with its own in paths.
    dags_folder: str
    # As in RunTry.
    listeners: tuple[str, ...] | None = ()
    link_plugins: LinkPlugins | None = {}


encode = msgspec.msgpack.encode
decode_payload = msgspec.msgpack.Decoder(AssignmentPayload).decode
decode_result = msgspec.msgpack.Decoder(TaskResult).decode
