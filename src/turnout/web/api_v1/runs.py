"""Runs: triggering, listing, marking and deleting."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import Field

from turnout.core.errors import UserError
from turnout.store import searches
from turnout.store.searches import Search
from turnout.web.api import filters
from turnout.web.api import runs as v2
from turnout.web.api.common import DAG, RUN, Body, Moment, RepeatKey
from turnout.web.api.schemas import DagRun, Serializer
from turnout.web.api_v1.common import (
    Batch,
    Dated,
    Fields,
    Json,
    OrderedPage,
    Several,
    Updated,
    or_empty,
    order_of,
    picked,
    router_for,
    translated,
)
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsRunCreator, AsUser

router = router_for()

_OF_RUN = """dag_run_id dag_id state logical_date execution_date start_date end_date data_interval_start
    data_interval_end conf note"""


class NewRun(Body):
    dag_run_id: str | None = None
    logical_date: Moment | None = None
    execution_date: Moment | None = None
    data_interval_start: Moment | None = None
    data_interval_end: Moment | None = None
    conf: dict[str, Any] | None = None
    note: str | None = None


class NewState(Body):
    state: Literal["queued", "success", "failed"]


class Note(Body):
    note: str | None


class RunList(OrderedPage, Fields, Dated, Updated):
    state: Several = Field([])


class RunBatch(Batch, Updated):
    dag_ids: list[str] | None = Field(None, max_length=1000)
    states: list[str] | None = Field(None, max_length=100)
    order_by: str = ""


@router.post(f"{DAG}/dagRuns")
def trigger_run(actor: AsRunCreator, db: Db, dag_id: str, body: NewRun, idempotency_key: RepeatKey = None) -> Json:
    date = body.logical_date or body.execution_date
    if body.execution_date not in (None, date):
        raise UserError("logical_date and execution_date are two names for one date, and they differ. Give one.")
    return shown(v2.trigger_run(actor, db, dag_id, translated(body, v2.NewRun, logical_date=date), idempotency_key))


@router.get(f"{DAG}/dagRuns")
def list_runs(db: Db, dag_id: str, wanted: Annotated[RunList, Query()]) -> Json:
    def find() -> Json:
        found = v2.list_runs(db, dag_id, wanted.as_v2(v2.RunFilters))
        return {"dag_runs": [wanted.only(shown(run)) for run in found.dag_runs], "total_entries": found.total_entries}

    return or_empty("dag_runs", find)


@router.post("/dags/~/dagRuns/list")
def search_runs(db: Db, body: RunBatch) -> Json:
    query = translated(body, v2.RunFilters, order_by=order_of(body.order_by))
    conditions = [*query.bounds(), *filters.among(dag_id=body.dag_ids, state=body.states)]
    order, total = query.order(searches.RUN_FIELDS), searches.count_runs(db, Search(conditions))
    found = searches.find_runs(db, Search(conditions, order, body.size(total), body.page_offset))
    return {"dag_runs": [shown(run) for run in map(Serializer(db).run, found)], "total_entries": total}


@router.get(RUN)
def get_run(db: Db, dag_id: str, run_id: str, wanted: Annotated[Fields, Query()]) -> Json:
    return wanted.only(shown(v2.get_run(db, dag_id, run_id)))


@router.patch(RUN, dependencies=[CLEARING])
def mark_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: NewState) -> Json:
    return shown(v2.change_run(actor, db, dag_id, run_id, v2.RunChange(state=body.state)))


@router.patch(f"{RUN}/setNote")
def set_run_note(actor: AsUser, db: Db, dag_id: str, run_id: str, body: Note) -> Json:
    return shown(v2.change_run(actor, db, dag_id, run_id, v2.RunChange(note=body.note or "")))


router.add_api_route(RUN, v2.delete_run, methods=["DELETE"], status_code=204)


def shown(run: DagRun) -> Json:
    return picked(run, _OF_RUN) | {
        "run_type": "dataset_triggered" if run.run_type == "asset_triggered" else run.run_type,
        "external_trigger": run.run_type == "manual",
        "last_scheduling_decision": None,
    }
