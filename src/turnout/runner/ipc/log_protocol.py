"""The messages to the process that talks to a remote log folder. Each gets one Reply, and the first is an Open."""

import msgspec
from msgspec import Struct

from turnout.secrets.connections import ConnectionRecord


class Open(Struct, frozen=True, tag="OpenLogFolder"):
    url: str
    conn_id: str
    # The connection as the database has it. A secrets backend or the environment may have another, which wins.
    stored: ConnectionRecord | None


class FilePart(Struct, frozen=True):
    """`size` bytes of the file at `path`, from `start`, that are to have this name in the folder."""

    name: str
    path: str
    start: int
    size: int


class Upload(Struct, frozen=True, tag="UploadLogs"):
    parts: list[FilePart]


class Read(Struct, frozen=True, tag="ReadLog"):
    name: str
    start: int
    size: int


class Measure(Struct, frozen=True, tag="MeasureLog"):
    name: str


class Reply(Struct, frozen=True):
    data: bytes = b""
    size: int = 0
    # For an Upload: what went wrong, by the name of each part that is not in the folder.
    failures: dict[str, str] = {}
    error: str | None = None
    # Whether the error is only that there is no such file.
    is_missing: bool = False


Request = Open | Upload | Read | Measure

encode = msgspec.msgpack.encode
_REQUESTS: "msgspec.msgpack.Decoder[Request]" = msgspec.msgpack.Decoder(Request)
decode_request = _REQUESTS.decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode
