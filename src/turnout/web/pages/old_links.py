"""Redirecting the addresses of Airflow 2's pages, which live on in old alerts and bookmarks."""

from typing import TypeVar

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from turnout.control.run_request import parse_date
from turnout.core.errors import UserError
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED
from turnout.operations.dags import stored
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.pages import links
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.render import MapIndex, Number, page_router, redirect

router = page_router()

# Each maps a view of Airflow's, or a tab of its grid, to a tab of ours. Any other leads to the first tab.
_OF_DAG = {"graph": "graph", "code": "code", "trigger": "trigger", "calendar": "history", "duration": "history"}
_OF_DAG |= dict.fromkeys(("gantt", "landing-times", "landing_times", "tries"), "runs")
_OF_RUN = {"gantt": "timeline", "code": "code", "details": "details", "audit_log": "details"}
_OF_TASK = {"xcom": "xcoms", "rendered-templates": "fields", "audit_log": "history"}

_VIEWS = ("grid", "gantt", "calendar", "duration", "tries", "audit_log")
_VIEWS_IN_PATH = (*_VIEWS, "details", "landing-times")
_VIEWS_OF_TASK = ("log", "task", "xcom", "rendered-templates", "redirect_to_external_log")
_VIEWS_BY_QUERY = (*_VIEWS, *_VIEWS_OF_TASK, "tree", "graph", "code", "trigger", "dag_details", "landing_times")
_LISTS = {"variable": "/variables", "connection": "/connections", "pool": "/pools", "log": "/activity"} | {
    "dagrun": "/runs",
    "taskinstance": "/tasks",
}


class OldLink(BaseModel):
    dag_run_id: str = ""
    run_id: str = ""
    execution_date: str = ""
    task_id: str = ""
    map_index: MapIndex = UNMAPPED
    try_number: Number = 0
    tab: str = ""

    @property
    def index(self) -> int | None:
        return None if self.map_index == UNMAPPED else self.map_index


class OldMarking(OldLink):
    state: str = "success"
    upstream: bool = False
    downstream: bool = False


Link = TypeVar("Link", bound=OldLink)


def of_named_run(request: Request, db: Database, dag_id: str, view: str) -> str | None:
    """For a page of ours at an address of Airflow's: where to go instead, if the query names a run in Airflow's way."""
    link = _read(request, OldLink)
    return _address(db, dag_id, view, link) if link.dag_run_id or link.run_id or link.execution_date else None


@router.get("/home")
def home(search: str = "", tags: str = "", status: str = "") -> Response:
    show = status if status in ("active", "paused", "running", "failed") else None
    return redirect(links.to("/dags", q=search, tag=tags, show=show))


@router.get("/confirm")
def confirm_marking(request: Request, db: Db, dag_id: str) -> Response:
    """Leads to the preview, so that following the link changes nothing."""
    link = _read(request, OldMarking)
    if not (link.task_id and (run := _run(db, dag_id, link))):
        raise UserError("This link does not name the task and the run to mark.")
    options = {"upstream": link.upstream, "downstream": link.downstream}
    query = {name: "true" for name, is_on in options.items() if is_on}
    return redirect(links.run(run, "revise", action=link.state, task=link.task_id, map_index=link.index, **query))


def view_in_path(request: Request, db: Db, dag_id: DagId) -> Response:
    return view_by_query(request, db, dag_id)


def view_by_query(request: Request, db: Db, dag_id: str) -> Response:
    view = request.scope["path"].rpartition("/")[2]
    return redirect(_address(db, dag_id, view, _read(request, OldLink)))


def list_of_entries(request: Request) -> Response:
    return redirect(_LISTS[request.scope["path"].split("/")[-3]])


for _view in _VIEWS_IN_PATH:
    router.add_api_route(f"{DAG}/{_view}", view_in_path)
for _view in _VIEWS_BY_QUERY:
    router.add_api_route(f"/{_view}", view_by_query)
for _kind in _LISTS:
    router.add_api_route(f"/{_kind}/list/", list_of_entries)


def _read(request: Request, model: type[Link]) -> Link:
    """Airflow writes a parameter that it has no value for as empty."""
    try:
        return model.model_validate({name: value for name, value in request.query_params.items() if value})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _address(db: Database, dag_id: str, view: str, link: OldLink) -> str:
    view = link.tab or view
    if not (run := _run(db, dag_id, link)):
        return (
            links.dag(dag_id, "graph", task=link.task_id) if link.task_id else links.dag(dag_id, _OF_DAG.get(view, ""))
        )
    if view == "graph":
        return links.run(run, task=link.task_id)
    if not link.task_id or view in ("gantt", "code"):
        return links.run(run, _OF_RUN.get(view, ""))
    page = links.task(run, link.task_id)
    return links.to(page, map_index=link.index, tab=_OF_TASK.get(view), attempt=link.try_number or None)


def _run(db: Database, dag_id: str, link: OldLink) -> RunRecord | None:
    if run_id := link.dag_run_id or link.run_id:
        # A `+` that the link did not escape arrives as a space.
        return runs.get(db, dag_id, run_id) or stored.run(db, dag_id, run_id.replace(" ", "+"))
    if link.execution_date:
        return stored.run_at(db, dag_id, parse_date(values.with_plus(link.execution_date)))
    return None
