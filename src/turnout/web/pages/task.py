"""The page of a task: why it is in its state, and then its log, XComs, rendered fields and history."""

from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, Literal
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from turnout.analysis.why.reader import ON_PAGE
from turnout.core.access.permissions import Permission
from turnout.core.errors import Conflict, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskState
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.operations.dependencies import task_links
from turnout.operations.logs import log_reader, task_logs
from turnout.operations.runs import clear_and_mark, explain, tries, try_versions
from turnout.operations.task_test import templates
from turnout.runner.ipc.protocol import TaskTest
from turnout.store import changes, page_queries
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.page_queries import XComEntry
from turnout.store.task_data import rendered
from turnout.store.versions import Version
from turnout.web import values
from turnout.web.app_state import RENDERING, Db
from turnout.web.auth.access import AsUser, AsViewer
from turnout.web.pages import links, live
from turnout.web.pages.history import run_heading
from turnout.web.pages.links import TASK, DagId, RunId, TaskId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Form, MapIndex, Number, page, page_router, redirect

router = page_router()

_LONGEST_XCOM, _MOST_XCOMS, _MOST_CHANGES = 20_000, 50, 300

_Offset = Annotated[int | None, Field(ge=0, lt=2**62)]


class TaskPageQuery(BaseModel):
    map_index: MapIndex = UNMAPPED
    tab: Literal["log", "xcoms", "fields", "history"] = "log"
    attempt: Number = 0
    q: str = Field("", max_length=200)
    after: _Offset = None
    before: _Offset = None


@router.get(TASK, dependencies=[RENDERING, *LIVE])
def task_page(
    request: Request,
    actor: AsViewer,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    task_id: TaskId,
    wanted: Annotated[TaskPageQuery, Query()],
) -> Response:
    run = stored.run(db, dag_id, run_id)
    instances = stored.instances(db, run, task_id)
    if wanted.map_index == UNMAPPED and instances[0].map_index != UNMAPPED:
        return redirect(links.run(run, task=task_id))
    task, context = stored.task(db, run, task_id, wanted.map_index), run_heading.of(request, db, run)
    history = changes.of_task(db, run.id, task.key)
    context |= {"error": None, "history": history[-_MOST_CHANGES:], "tries": tries.of_task(task, history)}
    context["versions"] = {number: each for (_, number), each in try_versions.of_tries(history).items()}
    if wanted.tab == "log" and task.launch:
        context |= _log(db, run, task, wanted)
        if not task.state.finished:
            live.follow_log(request, task.key)
    elif wanted.tab == "xcoms":
        context["xcoms"] = list(_xcoms(db, run, task))
    elif wanted.tab == "fields":
        request.state.live = None
        context |= _fields(db, actor, context["version"], run, task)
    explanation = explain.explain(db, run, task_id, task.map_index, ON_PAGE)
    live.follow_explanation(request, explanation)
    unsaved_note = getattr(request.state, "unsaved_note", None)
    return page(
        request,
        "task.html",
        status=200 if unsaved_note is None else 409,
        unsaved_note=unsaved_note,
        **context,
        wanted=wanted,
        task=task,
        has_asked=any(change.state is TaskState.AWAITING_INPUT for change in history),
        index_name=rendered.names(db, run.id, [task_id]).get(task.key),
        spec=None if task.state is TaskState.REMOVED else stored.task_spec(context["version"].graph, task_id),
        last_index=instances[-1].map_index,
        extra_links=task_links.extra_links(db, run, task.key),
        note=page_queries.notes(db, run.id).get(task.key),
        explanation=explanation,
    )


@router.post(TASK)
def set_note(
    request: Request,
    actor: AsUser,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    task_id: TaskId,
    form: Form,
    wanted: Annotated[TaskPageQuery, Query()],
) -> Response:
    run, note, seen = stored.run(db, dag_id, run_id), form.get("note", ""), form.get("previous")
    task = stored.task(db, run, task_id, wanted.map_index)
    try:
        if note != seen:
            clear_and_mark.set_task_notes(actor, db, run, [task.key], note, seen)
    except Conflict:
        request.state.unsaved_note = note
        return task_page(request, actor, db, dag_id, run_id, task_id, wanted)
    return redirect(links.here(request))


@router.get(f"{TASK}/log")
def download_log(
    db: Db, dag_id: DagId, run_id: RunId, task_id: TaskId, attempt: Number = 0, map_index: MapIndex = UNMAPPED
) -> Response:
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    log = task_logs.open_log(run, task.key, attempt := attempt or task.try_number)
    name = quote(f"{dag_id}.{task.key}.{attempt}.log", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return StreamingResponse(log_reader.prefetched(log_reader.whole(log)), headers=headers, media_type="text/plain")


def _log(db: Database, run: RunRecord, task: TaskInstanceRecord, wanted: TaskPageQuery) -> dict[str, Any]:
    attempt = wanted.attempt or task.try_number
    try:
        with task_logs.open_log(run, task.key, attempt, db) as log:
            return {"attempt": attempt, "excerpt": _excerpt(log, wanted)}
    except DatabaseUnavailable:
        raise
    except UserError as error:
        return {"attempt": attempt, "error": str(error)}


def _excerpt(log: BinaryIO, wanted: TaskPageQuery) -> log_reader.Excerpt:
    if wanted.q:
        return log_reader.search(log, wanted.q, wanted.after or 0)
    return log_reader.before(log, wanted.before) if wanted.after is None else log_reader.after(log, wanted.after)


def _xcoms(db: Database, run: RunRecord, task: TaskInstanceRecord) -> Iterator[tuple[XComEntry, bool, object]]:
    """A value that was cut short cannot be searched for secrets, so none of it is shown."""
    for entry in page_queries.xcom_entries(db, run.id, task.task_id, task.map_index, most=_LONGEST_XCOM)[:_MOST_XCOMS]:
        is_whole = entry.length <= _LONGEST_XCOM
        yield entry, is_whole, values.shown(entry.value, entry.key) if is_whole else None


def _fields(db: Database, actor: Actor, version: Version, run: RunRecord, task: TaskInstanceRecord) -> dict[str, Any]:
    if (kept := rendered.fields(db, run.id, task.key)) and kept.try_number == task.try_number:
        return {"fields": kept.values, "rendered_by": kept.try_number}
    if not actor.can(Permission.EDIT, run.dag_id):
        return {"error": "No rendered fields are stored for this try, and it takes the role User to render them now."}
    if task.state is TaskState.REMOVED:
        return {"error": "The version that the run now has lacks this task, so its fields cannot be rendered."}
    try:
        test = TaskTest(graph=version.graph, file=version.file, run=run, instance=task)
        return {"fields": templates.rendered_fields(test)}
    except UserError as error:
        return {"error": str(error)}
