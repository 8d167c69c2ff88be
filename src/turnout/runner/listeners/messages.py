"""The messages between a consumer and the process in which its plugin's listeners run."""

from msgspec import Struct

from turnout.core.graph import Graph
from turnout.core.stream.events import StreamEvent


class Ready(Struct, frozen=True, tag=True):
    """The plugin has been imported, or else has the `error`. A hook's position among `hooks` is its number."""

    hooks: tuple[str, ...]
    error: str | None


class Call(Struct, frozen=True, tag=True):
    hook: int
    event: StreamEvent
    # Why the state was reached, in words.
    cause: str
    # It is sent when it differs from the last.
    graph: Graph | None


class Called(Struct, frozen=True, tag=True):
    error: str | None
