"""The pages of a run: its graph with the reasons, its details, and the code that it ran."""

import itertools
from dataclasses import replace

from fastapi import Request, Response

from turnout.analysis.drawing import display_state
from turnout.analysis.why import missed_deadlines, tracing
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Explanation
from turnout.analysis.why.reader import ON_PAGE
from turnout.core import reasons
from turnout.core.errors import Conflict
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskState
from turnout.operations.dags import stored
from turnout.operations.runs import clear_and_mark, explain
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store import changes
from turnout.store.alerts import misses
from turnout.store.db.database import Database
from turnout.store.task_data import rendered
from turnout.web import values
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import links, live
from turnout.web.pages.folded_groups import Folding, Toggled, search_redirect
from turnout.web.pages.history import run_heading
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, Number, page, page_router, redirect

router = page_router()

_MOST_EVENTS, _MOST_NAMED, _INDEXES = 200, 5, 120
_WITH_ERRORS = (TaskState.FAILED, TaskState.UP_FOR_RETRY)


@router.get(RUN, dependencies=LIVE)
def run_graph(
    request: Request,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    toggled: Toggled = None,
    task: str | None = None,
    start: Number = 0,
) -> Response:
    """`start` is an offset in the list of the task's indexes."""
    run = stored.run(db, dag_id, run_id)
    evidence = replace(evidence_of(db, run, ON_PAGE), name="This run")
    graph = evidence.topology.graph
    if address := search_redirect(request, graph):
        return redirect(address)
    if task and task not in evidence.topology.tasks:
        return redirect(links.task(run, task, stored.instances(db, run, task)[0].map_index))
    spec = stored.task_spec(graph, task) if task else None
    instances = evidence.of(task) if task else list(evidence.table)
    explanation = tracing.of_tasks(evidence, instances) if task else tracing.of_run(evidence)
    missed = (each for each in misses.of_run(db, run.id) if task in (None, each.task_id))
    explanation = replace(explanation, missed_deadlines=tuple(missed_deadlines.sentences(missed, ON_PAGE)))
    explanation = explain.across_dags(db, run, evidence, explanation, {task} if task else None)
    live.follow_explanation(request, explanation)
    failed = _failed_behind(evidence, explanation, instances)
    indexes = sorted((each for each in instances if task and each.map_index != UNMAPPED), key=_by_urgency)
    running = [each for each in instances if each.state is TaskState.RUNNING and each.started_at]
    asking = [each for each in instances if each.state is TaskState.AWAITING_INPUT]
    named = {
        each.task_id for each in (*failed[:_MOST_NAMED], *asking[:_MOST_NAMED], *running[:_MOST_NAMED], *indexes[:1])
    }
    return page(
        request,
        "run.html",
        **run_heading.of(request, db, run),
        spec=spec,
        instances=instances,
        failed=failed,
        running=running,
        asking=asking,
        most_named=_MOST_NAMED,
        indexes=indexes[start : start + _INDEXES],
        paging=(start, _INDEXES, len(indexes)),
        names=rendered.names(db, run.id, named) if named else {},
        removed=evidence.removed,
        display=display_state.together(display_state.by_task(instances).values()),
        explanation=explanation,
        drawing=Folding(request, graph, toggled, task).drawing(evidence, explanation),
    )


def _failed_behind(
    evidence: Evidence, explanation: Explanation, instances: list[TaskInstanceRecord]
) -> list[TaskInstanceRecord]:
    """The tasks whose logs have an error: those that the explanation names, and then the rest of `instances`."""
    keys = explanation.own_tasks + [each.key for each in instances]
    found = (evidence.table.get(key) for key in dict.fromkeys(keys) if evidence.state_now(key) in _WITH_ERRORS)
    return [each for each in found if each and each.launch]


def _by_urgency(instance: TaskInstanceRecord) -> tuple[int, int]:
    return display_state.BY_URGENCY.index(instance.state), instance.map_index


@router.get(f"{RUN}/details", dependencies=LIVE)
def run_details(request: Request, db: Db, dag_id: DagId, run_id: RunId) -> Response:
    return _details(request, db, stored.run(db, dag_id, run_id))


def _details(request: Request, db: Database, run: RunRecord, unsaved_note: str | None = None) -> Response:
    conf, by_users = values.conf_of(run), reasons.Cleared | reasons.Marked
    shown = (each for each in changes.of_run(db, run.id) if not each.key or isinstance(each.reason, by_users))
    # One clearing changes many tasks at the same instant.
    alike = itertools.groupby(shown, lambda each: (each.at, each.state, each.key is None))
    events = [list(group) for _, group in alike][-_MOST_EVENTS:]
    context = run_heading.of(request, db, run) | {"conf": conf, "events": events, "unsaved_note": unsaved_note}
    return page(request, "run_details.html", status=200 if unsaved_note is None else 409, **context)


@router.post(f"{RUN}/details")
@router.post(f"{RUN}/note")
def set_note(request: Request, actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: Form) -> Response:
    run, note, seen = stored.run(db, dag_id, run_id), form.get("note", ""), form.get("previous")
    try:
        if note != seen:
            clear_and_mark.set_run_note(actor, db, run, note or None, seen)
    except Conflict:
        return _details(request, db, stored.run(db, dag_id, run_id), note)
    return redirect(links.run(run, "details"))
