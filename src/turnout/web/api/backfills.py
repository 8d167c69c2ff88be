"""Backfills."""

import json
import time
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

from turnout.core import records
from turnout.core.records import date_of
from turnout.core.timetables import Plan
from turnout.operations import repeats
from turnout.operations.actor import Actor
from turnout.operations.backfills import queued
from turnout.operations.dags import stored
from turnout.operations.workspace import Workspace
from turnout.secrets import masked_values
from turnout.store import backfills, page_queries, versions
from turnout.store.db.database import Database
from turnout.store.versions import Version
from turnout.web.api.common import MOST, Body, Moment, NumberInPath, Paging, RepeatKey, router_for
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUserOfSomeDag

router = router_for("Backfills")

ONE = "/backfills/{backfill_id}"


class NewBackfill(Body):
    dag_id: str
    from_date: Moment
    to_date: Moment
    run_backwards: bool = False
    dag_run_conf: dict[str, Any] | None = None
    reprocess_behavior: Literal["none", "failed", "completed"] = "none"
    max_active_runs: int = Field(10, ge=1, le=MOST)
    run_on_latest_version: bool | None = None


class Backfill(BaseModel):
    id: int
    dag_id: str
    dag_display_name: str
    from_date: datetime | None
    to_date: datetime | None
    dag_run_conf: dict[str, Any]
    is_paused: bool
    reprocess_behavior: str
    max_active_runs: int
    created_at: datetime | None
    updated_at: datetime | None
    completed_at: datetime | None


class Backfills(BaseModel):
    backfills: list[Backfill]
    total_entries: int


class PlannedRun(BaseModel):
    logical_date: datetime | None


class PlannedRuns(BaseModel):
    backfills: list[PlannedRun]
    total_entries: int


class BackfillFilters(Paging):
    dag_id: str | None = None


@router.get("/backfills")
def list_backfills(db: Db, wanted: Annotated[BackfillFilters, Query()]) -> Backfills:
    found = backfills.find(db, wanted.dag_id)
    page = wanted.of(found, {"id": lambda each: each.id})
    return Backfills(backfills=[_shown(db, each) for each in page], total_entries=len(found))


@router.post("/backfills")
def create_backfill(actor: AsUserOfSomeDag, db: Db, body: NewBackfill, idempotency_key: RepeatKey = None) -> Backfill:
    version, record, plans = _planned(actor, db, body)

    def make() -> str:
        queued.create(actor, db, version, record, plans, latest=body.run_on_latest_version)
        return str(record.id)

    return get_backfill(db, int(repeats.once(actor, db, idempotency_key, body, make)))


@router.post("/backfills/dry_run")
def preview_backfill(actor: AsUserOfSomeDag, db: Db, body: NewBackfill) -> PlannedRuns:
    _, record, plans = _planned(actor, db, body)
    wanted = [date.plan for date in queued.dates_of(db, record, plans) if date.is_wanted]
    planned = [PlannedRun(logical_date=date_of(plan.interval.start)) for plan in wanted]
    return PlannedRuns(backfills=planned, total_entries=len(planned))


@router.get(ONE)
def get_backfill(db: Db, backfill_id: NumberInPath) -> Backfill:
    return _shown(db, stored.backfill(db, backfill_id))


@router.put(f"{ONE}/pause")
def pause_backfill(actor: AsUserOfSomeDag, db: Db, backfill_id: NumberInPath) -> Backfill:
    queued.set_paused(actor, db, backfill := _under_way(db, backfill_id), True)
    return _shown(db, backfill)


@router.put(f"{ONE}/unpause")
def unpause_backfill(actor: AsUserOfSomeDag, db: Db, backfill_id: NumberInPath) -> Backfill:
    queued.set_paused(actor, db, backfill := _under_way(db, backfill_id), False)
    return _shown(db, backfill)


@router.put(f"{ONE}/cancel", dependencies=[CLEARING])
def cancel_backfill(actor: AsUserOfSomeDag, db: Db, backfill_id: NumberInPath) -> Backfill:
    queued.cancel(actor, db, backfill := _under_way(db, backfill_id))
    return _shown(db, backfill)


def _planned(actor: Actor, db: Database, body: NewBackfill) -> tuple[Version, records.Backfill, list[Plan]]:
    version = versions.load(db, stored.active_dag(db, body.dag_id).version_id)
    record = records.Backfill(
        dag_id=body.dag_id,
        from_date=body.from_date.timestamp(),
        to_date=body.to_date.timestamp(),
        max_active_runs=body.max_active_runs,
        backwards=body.run_backwards,
        reprocess=body.reprocess_behavior,
        conf=json.dumps(body.dag_run_conf or {}),
        created_at=time.time(),
    )
    # A custom timetable is evaluated in a DAG process, which the workspace starts.
    with Workspace() as workspace:
        return version, record, queued.plan(actor, workspace, version, record)


def _under_way(db: Database, backfill_id: int) -> records.Backfill:
    if not queued.is_active(db, backfill := stored.backfill(db, backfill_id)):
        raise HTTPException(409, f"The backfill {backfill_id} has ended.")
    return backfill


def _shown(db: Database, backfill: records.Backfill) -> Backfill:
    changed_at = date_of(page_queries.last_end_in(db, backfill.id) or backfill.created_at)
    return Backfill(
        id=backfill.id,
        dag_id=backfill.dag_id,
        dag_display_name=backfill.dag_id,
        from_date=date_of(backfill.from_date),
        to_date=date_of(backfill.to_date),
        dag_run_conf=masked_values.hidden(json.loads(backfill.conf)),
        is_paused=backfill.is_paused,
        reprocess_behavior=backfill.reprocess,
        max_active_runs=backfill.max_active_runs,
        created_at=date_of(backfill.created_at),
        updated_at=changed_at,
        completed_at=None if queued.is_active(db, backfill) else changed_at,
    )
