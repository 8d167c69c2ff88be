"""The smaller pages of a DAG: its graph, its runs and its findings."""

from typing import Literal

from fastapi import Request, Response

from turnout.analysis.checks.finding import CheckResult
from turnout.analysis.why.reader import ON_PAGE
from turnout.core.errors import UserError
from turnout.core.graph import Graph
from turnout.operations.dags import stored
from turnout.operations.runs import explain
from turnout.store import versions
from turnout.store.history import run_order
from turnout.web import values
from turnout.web.app_state import CHECKING, Db, Shared
from turnout.web.pages import heading, links, live, old_links, what_if
from turnout.web.pages.folded_groups import Folding, Toggled, search_redirect
from turnout.web.pages.history import run_window
from turnout.web.pages.history.run_window import Wanted
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router, redirect

router = page_router()

_ROWS = 50
_StateFilter = Literal["", "queued", "running", "success", "failed"]


@router.get(f"{DAG}/graph", dependencies=LIVE)
def graph(request: Request, db: Db, dag_id: DagId, toggled: Toggled = None, task: str | None = None) -> Response:
    """Redirects to the graph of the latest run, unless the DAG's tasks or dependencies have changed since."""
    if address := old_links.of_named_run(request, db, dag_id, "graph"):
        return redirect(address)
    dag, latest = heading.of_dag(request, db, dag_id), run_order.latest(db, dag_id)
    if latest and (
        latest.version_id == dag.version.id or _shape(versions.load(db, latest.version_id).graph) == _shape(dag.graph)
    ):
        return redirect(links.run(latest, task=task))
    if address := search_redirect(request, dag.graph):
        return redirect(address)
    spec = stored.task_spec(dag.graph, task) if task else None
    drawing = Folding(request, dag.graph, toggled, task).drawing()
    return page(request, "graph.html", dag=dag, spec=spec, latest=latest, drawing=drawing)


def _shape(graph: Graph) -> set[object]:
    return {
        (task.task_id, frozenset(task.upstream), task.optional, task.rule, task.group, task.expansion)
        for task in graph.tasks
    }


@router.get(f"{DAG}/runs", dependencies=LIVE)
def run_list(
    request: Request, db: Db, dag_id: DagId, wanted: Wanted, state: _StateFilter = "", start: Number = 0
) -> Response:
    """`start` is an offset, as older links have it."""
    dag = heading.of_dag(request, db, dag_id)
    if start:
        return redirect(run_window.link(request, run_order.at_offset(db, dag_id, start, state), start=None))
    window = run_window.of(request, db, dag_id, wanted, _ROWS, state)
    rows = [(run, values.conf_of(run)) for run in reversed(window.runs)]
    return page(request, "runs.html", dag=dag, rows=rows, state=state, window=window)


@router.get(f"{DAG}/next-run", dependencies=LIVE)
def next_run(request: Request, db: Db, dag_id: DagId) -> Response:
    dag, explanation = heading.of_dag(request, db, dag_id), explain.no_run(db, dag_id, reader=ON_PAGE)
    live.follow_explanation(request, explanation)
    return page(request, "next_run.html", dag=dag._replace(asset_wait=None), explanation=explanation)


@router.get(f"{DAG}/checks", dependencies=[CHECKING, *LIVE])
def checks(request: Request, db: Db, shared: Shared, dag_id: DagId, start: Number = 0) -> Response:
    version = stored.version(db, dag_id)
    try:
        report, error = shared.check(db, version).report, None
    except UserError as failure:
        report, error = CheckResult(()), str(failure)
    dag = heading.of_dag(request, db, dag_id)
    paging = start, _ROWS, len(report.findings)
    return page(request, "checks.html", dag=dag, report=report, error=error, scenario_link=what_if.link, paging=paging)
