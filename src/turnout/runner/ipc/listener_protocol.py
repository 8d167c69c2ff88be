"""The messages between a consumer and the process in which its plugin's listeners run."""

from msgspec import Struct

from turnout.core.graph import Graph
from turnout.core.stream.events import StreamEvent


class Failure(Struct, frozen=True):
    message: str
    # False for a mistake in the code, which would only happen again.
    may_pass: bool = True


class Ready(Struct, frozen=True, tag=True):
    """The plugin has been imported, or else has a `failure`. A hook's position among `hooks` is its number."""

    hooks: tuple[str, ...]
    failure: Failure | None


class Call(Struct, frozen=True, tag=True):
    hook: int
    event: StreamEvent
    # Why the state was reached, in words.
    cause: str
    # It is sent when it differs from the last.
    graph: Graph | None


class Called(Struct, frozen=True, tag=True):
    failure: Failure | None
