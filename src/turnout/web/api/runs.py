"""Runs: triggering, listing, waiting, marking and deleting."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import HTTPException, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from turnout.control.run_request import RunRequest
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState
from turnout.core.timetables import Interval
from turnout.core.values import RETURN_KEY
from turnout.operations.dags import stored
from turnout.operations.runs import clear_and_mark, delete
from turnout.operations.runs.trigger import trigger_once
from turnout.store import runs, searches, xcoms
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.searches import Condition, Search
from turnout.web import values
from turnout.web.api import filters
from turnout.web.api.common import DAG, EVERY, RUN, Body, Count, Moment, Names, RepeatKey, masked_by, router_for
from turnout.web.api.schemas import DagRun, PreviousNote, Serializer
from turnout.web.app_state import CLEARING, Db, Shared
from turnout.web.auth.access import AsRunCreator, AsRunDeleter, AsUser, AsViewer

router = router_for("Runs")

_POLL_SECONDS = 0.1


class NewRun(Body):
    logical_date: Moment | None = Field(description="Null stands for now.")
    dag_run_id: str | None = None
    conf: dict[str, Any] | None = None
    note: str | None = None
    run_after: Moment | None = None
    data_interval_start: Moment | None = None
    data_interval_end: Moment | None = None
    partition_key: None = None


class RunChange(Body):
    state: Literal["queued", "success", "failed"] | None = None
    note: str | None = None
    previous_note: PreviousNote = None
    preview_token: str | None = None


@filters.adding(patterns=["dag_id", "run_id", "triggering_user_name"], dates=["updated_at"])
class RunFilters(filters.CursorPaging, filters.Bounds):
    state: list[RunState] = Field([], max_length=100)
    run_type: list[str] = Field([], max_length=100)
    dag_version: list[Count] = Field([], max_length=100)


class DagRuns(BaseModel):
    dag_runs: list[DagRun]
    total_entries: int | None
    next_cursor: str | None = None


@router.post(f"{DAG}/dagRuns")
def trigger_run(actor: AsRunCreator, db: Db, dag_id: str, body: NewRun, idempotency_key: RepeatKey = None) -> DagRun:
    request = RunRequest(body.conf, body.logical_date, body.dag_run_id, "rest_api", True, body.run_after, body.note)
    try:
        run = trigger_once(actor, db, dag_id, request, idempotency_key, _interval(body))
    except AlreadyExists as error:
        # Scripts inspect the body of this error, so it has Airflow's form.
        detail = {"reason": "Unique constraint violation", "statement": None, "orig_error": None}
        raise HTTPException(409, detail | {"message": str(error)}) from None
    reply = Serializer(db).run(run)
    if stored.import_error(db, stored.dag(db, dag_id)):
        reply.warning = "Its file does not load now. The run will use the last version that loaded."
    return reply


@router.get(f"{DAG}/dagRuns")
def list_runs(db: Db, dag_id: str, wanted: Annotated[RunFilters, Query()]) -> DagRuns:
    """Oldest first. `~` stands for every DAG."""
    if dag_id != EVERY:
        stored.version(db, dag_id)
    conditions = [
        *wanted.bounds(),
        *filters.among(dag_id=filters.named(dag_id), state=wanted.state, run_type=wanted.run_type),
        *filters.among(version_number=wanted.dag_version),
        *filters.patterns(wanted, dag_id="dag_id", run_id="run_id", triggering_user_name="triggering_user_name"),
    ]
    search = Search(conditions, wanted.order(searches.RUN_FIELDS), wanted.size, wanted.offset)
    if wanted.cursor is None:
        found, total, cursor = searches.find_runs(db, search), searches.count_runs(db, search), None
    else:
        (found, cursor), total = _from_cursor(db, search, wanted), None
    return DagRuns(dag_runs=list(map(Serializer(db).run, found)), total_entries=total, next_cursor=cursor)


@router.get(RUN)
def get_run(db: Db, dag_id: str, run_id: str) -> DagRun:
    return Serializer(db).run(stored.run(db, dag_id, run_id))


@router.patch(RUN, dependencies=[CLEARING])
def change_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: RunChange, update_mask: Names = None) -> DagRun:
    """A run with teardowns to run ends after them. `queued` clears only the tasks that a stop of the run cut off."""
    run, changes = stored.run(db, dag_id, run_id), masked_by(update_mask, body)
    # A conflict over the note must leave the state as it is.
    clear_and_mark.require_note(run.note, body.previous_note, body.note)
    if changes.get("state"):
        clear_and_mark.mark_run(actor, db, run, RunState(changes["state"]), body.preview_token)
    if changes.get("note") is not None:
        clear_and_mark.set_run_note(actor, db, run, changes["note"] or None, body.previous_note)
    return get_run(db, dag_id, run_id)


@router.delete(RUN, status_code=204)
def delete_run(actor: AsRunDeleter, db: Db, dag_id: str, run_id: str) -> None:
    run = stored.run(db, dag_id, run_id)
    with conflict_if_running():
        delete.delete_runs(actor, db, [run])


@contextmanager
def conflict_if_running() -> Iterator[None]:
    try:
        yield
    except DatabaseUnavailable:
        raise
    except UserError as still_running:
        raise HTTPException(409, str(still_running)) from None


@router.get(f"{RUN}/wait", response_class=StreamingResponse)
def wait_for_run(
    actor: AsViewer,
    db: Db,
    shared: Shared,
    dag_id: str,
    run_id: str,
    interval: Annotated[float, Query(gt=0)],
    result: Names = None,
) -> StreamingResponse:
    """A line of JSON with the state at each interval. The last has what the tasks in `result` returned."""
    number = stored.run(db, dag_id, run_id).id

    async def lines() -> AsyncIterator[str]:
        due = 0.0
        try:
            while not shared.is_stopping and (run := await shared.read(lambda db: runs.by_id(db, number), actor)):
                if run.state.finished:
                    results = (
                        {"results": await shared.read(lambda db: _results(db, number, result), actor)} if result else {}
                    )
                    yield json.dumps({"state": run.state, **results}) + "\n"
                    return
                if time.monotonic() >= due:
                    due = time.monotonic() + interval
                    yield json.dumps({"state": run.state}) + "\n"
                await asyncio.sleep(_POLL_SECONDS)
            problem = "The server is stopping." if shared.is_stopping else "The run has been deleted."
        except DatabaseUnavailable:
            problem = "The database cannot be used now."
        # The reply has begun, so the error cannot be sent as an HTTP status.
        yield json.dumps({"state": None, "detail": problem}) + "\n"

    # With no content type, the official client hands over the lines as text. It refuses that of JSON lines.
    return StreamingResponse(lines())


def _interval(body: NewRun) -> Interval | None:
    start, end = body.data_interval_start, body.data_interval_end
    if not (start or end):
        return None
    if not (start and end) or start > end:
        raise UserError("Give both data_interval_start and data_interval_end, the start first, or neither.")
    return Interval(start.timestamp(), end.timestamp())


def _from_cursor(db: Database, search: Search, paging: filters.CursorPaging) -> tuple[list[RunRecord], str | None]:
    """Ordered by id, the cursor is an id: every page costs the same, and new or deleted runs do not shift it."""
    size, by_id = search.limit, list(search.order) in ([], ["id"], ["-id"])
    position = paging.position("after" if by_id else "skip")
    onward = [Condition("id", "lt" if "-id" in search.order else "gt", position)] if by_id and position else []
    found = searches.find_runs(
        db, replace(search, conditions=[*search.conditions, *onward], limit=size + 1, offset=0 if by_id else position)
    )
    if len(found) <= size or not size:
        return found[:size], None
    return found[:size], f"after-{found[size - 1].id}" if by_id else f"skip-{position + size}"


def _results(db: Database, run: int, task_ids: list[str]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for task_id in dict.fromkeys(task_ids):
        for key, value in xcoms.return_values(db, run, task_id).items():
            if key.map_index == UNMAPPED:
                results[task_id] = values.shown(value, RETURN_KEY)
            else:
                results.setdefault(task_id, []).append(values.shown(value, RETURN_KEY))
    return results
