"""What all requests share: connections to the database, and the parts of the server that remember something."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from turnout.operations.dags.inspector import Inspection, Inspector
from turnout.store import page_queries, versions
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.versions import Version
from turnout.web.auth.throttle import Throttle
from turnout.web.auth.tokens import Tokens
from turnout.web.metrics import Metrics

T = TypeVar("T")

_MOST_CONNECTIONS = 16
# Requests that wait for another process hold a connection meanwhile. Together they may hold only some.
_MOST_WAITING = {"checking": 3, "rendering": 2, "revising": 5}
_MOST_TAGGED = 50_000


class AppState:
    def __init__(self) -> None:
        self.tokens = Tokens()
        self.throttle = Throttle()
        # One password is checked at a time: the throttle then counts exactly, and a flood takes bounded memory.
        self.login_turn = asyncio.Lock()
        self.inspector = Inspector()
        self.metrics = Metrics()
        # Streams end when this is set, or the server would wait for them.
        self.is_stopping = False
        self._tags: dict[str, tuple[str, ...]] = {}
        self._idle = [Database()]
        self._places = asyncio.Semaphore(_MOST_CONNECTIONS)
        self.turns = {kind: asyncio.Semaphore(most) for kind, most in _MOST_WAITING.items()}

    @asynccontextmanager
    async def database(self) -> AsyncIterator[Database]:
        """A request may pass from thread to thread, but only one uses its connection at a time."""
        async with self._places:
            db = self._idle.pop() if self._idle else await run_in_threadpool(Database)
            try:
                if db.is_shared:
                    await run_in_threadpool(_drop_if_broken, db)
                yield db
            except Exception:
                # Not after a cancellation, when a thread may still be using it.
                self._idle.append(db)
                raise
            self._idle.append(db)

    async def read(self, query: Callable[[Database], T]) -> T:
        """For streams, which hold no connection while they wait."""
        async with self.database() as db:
            return await run_in_threadpool(query, db)

    def inspect(self, db: Database, version: Version) -> Inspection:
        return self.inspector.inspect(page_queries.digests(db, [version.id])[version.id], version)

    def tags_of(self, db: Database, version_id: int, digest: str) -> tuple[str, ...]:
        """They are in the graph, and a search would otherwise read every graph at every key."""
        if digest not in self._tags:
            self._tags = self._tags if len(self._tags) < _MOST_TAGGED else {}
            return self._tags.setdefault(digest, versions.load(db, version_id).graph.tags)
        return self._tags.get(digest, ())

    def close(self) -> None:
        with suppress(DatabaseUnavailable):
            while self._idle:
                self._idle.pop().close()


def _drop_if_broken(db: Database) -> None:
    """The server may have restarted while the connection lay idle. The next use then makes a new one."""
    with suppress(DatabaseUnavailable):
        page_queries.ping(db)


async def _shared(request: Request) -> AppState:
    shared: AppState = request.app.state.shared
    return shared


Shared = Annotated[AppState, Depends(_shared)]


async def _database(shared: Shared) -> AsyncIterator[Database]:
    async with shared.database() as db:
        yield db


Db = Annotated[Database, Depends(_database, scope="function")]


def _in_turn(kind: str, when: Callable[[Request], bool] = lambda _: True) -> Any:
    """It must come first among a route's dependencies, so that a request waits for its turn without a connection."""

    async def take_turn(request: Request, shared: Shared) -> AsyncIterator[None]:
        async with shared.turns[kind] if when(request) else nullcontext():
            yield

    return Depends(take_turn, scope="function")


CHECKING = _in_turn("checking")
RENDERING = _in_turn("rendering", lambda request: request.query_params.get("tab") == "fields")
REVISING = _in_turn("revising")
