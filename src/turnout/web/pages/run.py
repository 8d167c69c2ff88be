"""The pages of a run: its graph with the reasons, its details, and the code that it ran."""

import itertools
from dataclasses import replace

from fastapi import Request, Response

from turnout.analysis.drawing import display_state
from turnout.analysis.why import tracing
from turnout.core import reasons
from turnout.core.errors import Conflict
from turnout.core.records import RunRecord
from turnout.operations.dags import stored
from turnout.operations.runs import clear_and_mark, explain
from turnout.store import changes
from turnout.store.db.database import Database
from turnout.store.task_data import rendered
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import heading, links
from turnout.web.pages.folded_groups import Folding, Toggled, search_redirect
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, page, page_router, redirect

router = page_router()

_MOST_EVENTS = 200


@router.get(RUN, dependencies=LIVE)
def run_graph(
    request: Request, db: Db, dag_id: DagId, run_id: RunId, toggled: Toggled = None, task: str | None = None
) -> Response:
    run = stored.run(db, dag_id, run_id)
    evidence = replace(explain.evidence_of(db, run), name="This run")
    graph = evidence.topology.graph
    if address := search_redirect(request, graph):
        return redirect(address)
    if task and task not in evidence.topology.tasks:
        return redirect(links.task(run, task, stored.instances(db, run, task)[0].map_index))
    spec = stored.task_spec(graph, task) if task else None
    instances = evidence.of(task) if task else list(evidence.table)
    explanation = tracing.of_tasks(evidence, instances) if task else tracing.of_run(evidence)
    return page(
        request,
        "run.html",
        **heading.of_run(request, db, run),
        spec=spec,
        instances=instances,
        names=rendered.names(db, run.id, [task]) if task else {},
        removed=evidence.removed,
        display=display_state.together(display_state.by_task(instances).values()),
        explanation=explanation,
        drawing=Folding(request, graph, toggled, task).drawing(evidence, explanation),
    )


@router.get(f"{RUN}/details", dependencies=LIVE)
def run_details(request: Request, db: Db, dag_id: DagId, run_id: RunId) -> Response:
    return _details(request, db, stored.run(db, dag_id, run_id))


def _details(request: Request, db: Database, run: RunRecord, unsaved_note: str | None = None) -> Response:
    conf, by_users = values.conf_of(run), reasons.Cleared | reasons.Marked
    shown = (each for each in changes.of_run(db, run.id) if not each.key or isinstance(each.reason, by_users))
    # One clearing changes many tasks at the same instant.
    alike = itertools.groupby(shown, lambda each: (each.at, each.state, each.key is None))
    events = [list(group) for _, group in alike][-_MOST_EVENTS:]
    context = heading.of_run(request, db, run) | {"conf": conf, "events": events, "unsaved_note": unsaved_note}
    return page(request, "run_details.html", status=200 if unsaved_note is None else 409, **context)


@router.post(f"{RUN}/note")
def set_note(request: Request, actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: Form) -> Response:
    run, note, seen = stored.run(db, dag_id, run_id), form.get("note", ""), form.get("previous")
    try:
        if note != seen:
            clear_and_mark.set_run_note(actor, db, run, note or None, seen)
    except Conflict:
        return _details(request, db, stored.run(db, dag_id, run_id), note)
    return redirect(links.run(run, "details"))
