"""What all requests share: connections to the database, and the parts of the server that remember something."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from turnout.operations.inspecting import Inspector
from turnout.store import versions
from turnout.store.database import Database, DatabaseTrouble
from turnout.web.metrics import Metrics
from turnout.web.throttle import Throttle
from turnout.web.tokens import Tokens

T = TypeVar("T")

_MOST_CONNECTIONS = 16
_MOST_TAGGED = 50_000


class Resources:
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

    @asynccontextmanager
    async def database(self) -> AsyncIterator[Database]:
        """A request may pass from thread to thread, but only one uses its connection at a time."""
        async with self._places:
            db = self._idle.pop() if self._idle else await run_in_threadpool(Database)
            try:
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

    def tags_of(self, db: Database, version_id: int, digest: str) -> tuple[str, ...]:
        """They are in the graph, and a search would otherwise read every graph at every key."""
        if digest not in self._tags:
            self._tags = self._tags if len(self._tags) < _MOST_TAGGED else {}
            return self._tags.setdefault(digest, versions.load(db, version_id).graph.tags)
        return self._tags.get(digest, ())

    def close(self) -> None:
        with suppress(DatabaseTrouble):
            while self._idle:
                self._idle.pop().close()


async def resources_of(request: Request) -> Resources:
    resources: Resources = request.app.state.resources
    return resources


Shared = Annotated[Resources, Depends(resources_of)]


async def _database(shared: Shared) -> AsyncIterator[Database]:
    async with shared.database() as db:
        yield db


Db = Annotated[Database, Depends(_database, scope="function")]
