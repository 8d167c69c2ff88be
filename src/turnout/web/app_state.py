"""What all requests share: database connections, caches, and the limits on concurrent requests."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Annotated, Any, TypeVar, cast

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from turnout.operations.access.resolver import Resolver
from turnout.operations.actor import Actor
from turnout.operations.dags import checks
from turnout.operations.dags.inspector import Inspection, Inspector
from turnout.operations.dags.projects import StoredProject
from turnout.store import page_queries, versions
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.versions import Version
from turnout.web.metrics import Metrics

T = TypeVar("T")

_MOST_CONNECTIONS = 16
# A request that waits for another process holds a connection meanwhile, so each such kind has a limit.
_MOST_WAITING = {"checking": 3, "rendering": 2, "clearing": 5}
# A provider that hangs must not take all threads.
_MOST_SIGNING_ON = 8
_MOST_TAGGED = 50_000


class AppState:
    def __init__(self) -> None:
        self.inspector = Inspector()
        self.project = StoredProject()
        self.resolver = Resolver()
        self.metrics = Metrics()
        # Streams end when this is set. Otherwise, the server's shutdown would wait for them.
        self.is_stopping = False
        self._tags: dict[str, tuple[str, ...]] = {}
        self._idle = [Database()]
        self._free_connections = asyncio.Semaphore(_MOST_CONNECTIONS)
        self.turns = {kind: asyncio.Semaphore(most) for kind, most in _MOST_WAITING.items()}
        self.signing_on = asyncio.Semaphore(_MOST_SIGNING_ON)

    @asynccontextmanager
    async def database(self, actor: Actor | None = None) -> AsyncIterator[Database]:
        """It shows only the DAGs that the actor may see. Only logging in and the health check have no actor.

        A request may pass from thread to thread, but only one uses its connection at a time.
        """
        async with self._free_connections:
            db = self._idle.pop() if self._idle else await run_in_threadpool(Database)
            try:
                if db.is_shared:
                    await run_in_threadpool(db.drop_if_stale)
                with db.remembering(), db.showing(actor.visible if actor else None):
                    yield db
            except Exception:
                # A cancellation is not caught here, since a thread may still be using the connection.
                self._idle.append(db)
                raise
            self._idle.append(db)

    async def read(self, query: Callable[[Database], T], actor: Actor | None = None) -> T:
        """Borrows a connection for one query. Streams use this, so that they hold no connection while they wait."""
        async with self.database(actor) as db:
            return await run_in_threadpool(query, db)

    def inspect(self, db: Database, version: Version) -> Inspection:
        return self.inspector.inspect(page_queries.digests(db, [version.id])[version.id], version)

    def check(self, db: Database, version: Version) -> checks.CheckedDag:
        subject, alone = self.inspect(db, version)
        return checks.in_project(alone, version.file, subject, lambda: self.project.current(db))

    def tags_of(self, db: Database, version_id: int, digest: str) -> tuple[str, ...]:
        """Tags are stored in the graph. Without this cache, a search would load every graph at each keystroke."""
        if digest not in self._tags:
            self._tags = self._tags if len(self._tags) < _MOST_TAGGED else {}
            return self._tags.setdefault(digest, versions.load(db, version_id).graph.tags)
        return self._tags.get(digest, ())

    def close(self) -> None:
        with suppress(DatabaseUnavailable):
            while self._idle:
                self._idle.pop().close()


def state_of(request: Request) -> AppState:
    return cast(AppState, request.app.state.shared)


async def _shared(request: Request) -> AppState:
    return state_of(request)


Shared = Annotated[AppState, Depends(_shared)]


async def _database(request: Request, shared: Shared) -> AsyncIterator[Database]:
    async with shared.database(request.state.actor) as db:
        yield db


Db = Annotated[Database, Depends(_database, scope="function")]


def _in_turn(kind: str, when: Callable[[Request], bool] = lambda _: True) -> Any:
    """It must be a route's first dependency, so that a request holds no connection while it waits for its turn."""

    async def take_turn(request: Request, shared: Shared) -> AsyncIterator[None]:
        async with shared.turns[kind] if when(request) else nullcontext():
            yield

    return Depends(take_turn, scope="function")


CHECKING = _in_turn("checking")
RENDERING = _in_turn("rendering", lambda request: request.query_params.get("tab") == "fields")
# For routes that clear or mark, which may wait for the run's owner.
CLEARING = _in_turn("clearing")
