"""What a ticket tells a worker to do, and what comes back."""

import msgspec
from msgspec import Struct

from turnout.core.events import Instance
from turnout.core.records import RunRecord
from turnout.runner.protocol import Report


class Order(Struct, frozen=True):
    run: RunRecord
    instance: Instance
    inputs: dict[str, str]
    # The same for all tasks of a run, until it is cleared. What a worker remembers of the run holds for as long.
    era: str
    # The scheduler's. The worker's own takes its place in paths.
    dags_folder: str


encode = msgspec.msgpack.encode
decode_order = msgspec.msgpack.Decoder(Order).decode
decode_report = msgspec.msgpack.Decoder(Report).decode
