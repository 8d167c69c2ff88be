"""Keeping pages current. A page has a stamp of what it shows, and fetches itself again when the server sends another.

The server looks at the database for that, so the scheduler does nothing for those who watch.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from turnout.analysis.why.explanation import Explanation
from turnout.control import owners
from turnout.core.errors import NotFound
from turnout.core.records import SCHEDULER
from turnout.core.states import UNMAPPED, TaskKey
from turnout.operations.actor import Actor
from turnout.operations.logs import log_reader, task_logs
from turnout.store import page_queries, runs, source_states
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.stream import newest
from turnout.web.app_state import AppState, Db, Shared
from turnout.web.auth.access import AsViewer
from turnout.web.pages import links, render

router = render.page_router()

RUNS_IN_VIEW = 25
_MOST_OTHERS = 10
_POLL_SECONDS = 0.3
# A stream ends after this long. The browser then reconnects, and so its login is checked again.
_STREAM_SECONDS = 120
# A proxy closes a connection that is silent for long.
_QUIET_SECONDS = 15
# Older releases of Starlette would hold events back to compress them, and nginx to send them together.
_UNBUFFERED = {"Content-Encoding": "identity", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Watched(BaseModel):
    """What a live page shows. With no field set, it shows every DAG."""

    dag: str | None = None
    run: str | None = None
    # The other DAGs whose runs the page names.
    others: list[str] = Field(default=[], max_length=_MOST_OTHERS)
    log_of: str | None = None
    map_index: int = Field(default=UNMAPPED, ge=-1, lt=2**31)


class PageStamp(NamedTuple):
    watched: Watched
    stamp: str
    has_scheduler: bool

    @property
    def address(self) -> str:
        return links.to("/events", **self.watched.model_dump(exclude_defaults=True))


def _watch(request: Request, db: Db, shared: Shared) -> None:
    """The stamp is taken before the page reads anything, so that a change in between causes a reload."""
    watched = Watched(dag=links.name_in(request, "dag_id"), run=links.name_in(request, "run_id"))
    request.state.live = _current_stamp(db, shared, watched)


LIVE = [Depends(_watch)]


def follow_log(request: Request, key: TaskKey) -> None:
    watched = request.state.live.watched
    watched.log_of, watched.map_index = key


def follow_dags(request: Request, dag_ids: Iterable[str]) -> None:
    if stamp := getattr(request.state, "live", None):
        stamp.watched.others = [each for each in dict.fromkeys(dag_ids) if each != stamp.watched.dag][:_MOST_OTHERS]


def follow_explanation(request: Request, explanation: Explanation) -> None:
    """It gives the states of other DAGs' runs, so the page must change with those."""
    of_causes = (cause.dag_id for _, cause in explanation.walk() if cause.dag_id)
    follow_dags(request, [*of_causes, *(dag_id for each in explanation.dependencies for dag_id in each.dag_ids)])


@router.get("/events")
async def events(actor: AsViewer, shared: Shared, watched: Annotated[Watched, Query()]) -> StreamingResponse:
    return StreamingResponse(_stamps(actor, shared, watched), media_type="text/event-stream", headers=_UNBUFFERED)


async def _stamps(actor: Actor, shared: AppState, watched: Watched) -> AsyncIterator[str]:
    last, quiet_until, until = None, 0.0, time.monotonic() + _STREAM_SECONDS
    # If the database fails, the stream ends. The browser then fetches the page, which shows the error.
    with contextlib.suppress(DatabaseUnavailable):
        while not shared.is_stopping and time.monotonic() < until:
            if (stamp := (await shared.read(lambda db: _current_stamp(db, shared, watched), actor)).stamp) != last:
                last, quiet_until = stamp, time.monotonic() + _QUIET_SECONDS
                yield f"data: {stamp}\nretry: 1000\n\n"
            elif time.monotonic() > quiet_until:
                quiet_until += _QUIET_SECONDS
                yield ": ping\n\n"
            await asyncio.sleep(_POLL_SECONDS)


def _current_stamp(db: Database, shared: AppState, watched: Watched) -> PageStamp:
    has_scheduler = owners.is_alive(SCHEDULER)
    # No DAG has the empty id, so a hidden one gives the stamp of one that does not exist.
    dag, *others = (each if each is None or db.shows(each) else "" for each in (watched.dag, *watched.others))
    # The newest rows are found at once, but the newest that a user may see could lie behind millions.
    with db.showing_all():
        parts = [has_scheduler, *_parts(db, shared, watched.model_copy(update={"dag": dag, "others": others}))]
    return PageStamp(watched, hashlib.sha256(ascii(parts).encode()).hexdigest()[:12], has_scheduler)


def _parts(db: Database, shared: AppState, watched: Watched) -> list[object]:
    parts: list[object] = [newest.ids(db)]
    if watched.run is None:
        parts += [state.error for state in source_states.by_name(db).values()]
    if watched.dag is None:
        parts += [page_queries.fingerprint(db), shared.inspector.done]
    elif watched.run is None:
        latest = page_queries.latest_runs(db, watched.dag, RUNS_IN_VIEW)
        parts += [page_queries.fingerprint_of(db, watched.dag, [run.id for run in latest]), shared.inspector.done]
        parts.append(page_queries.recent_change_of(db, watched.dag))
    elif run := runs.get(db, watched.dag, watched.run):
        parts += [page_queries.fingerprint_of(db, watched.dag, [run.id]), run.note]
        if watched.log_of and (task := runs.instance(db, run.id, TaskKey(watched.log_of, watched.map_index))):
            with contextlib.suppress(NotFound), task_logs.open_log(run, task.key, task.try_number, db) as log:
                parts.append(log_reader.size_of(log))
    parts += [page_queries.recent_change_of(db, each) for each in watched.others]
    return parts
