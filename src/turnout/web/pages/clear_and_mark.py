"""The page that previews a clearing or a marking, and the route that applies it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.control import submit
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, LAUNCHED, UNMAPPED, RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.operations.runs import clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import heading, links
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.render import MapIndex, page, page_router, redirect

router = page_router()
router.dependencies.append(CLEARING)

_MOST_SHOWN = 200


class ClearOrMarkForm(BaseModel):
    """What to clear or mark. With no task, the action applies to the whole run."""

    action: Literal["clear", "success", "failed", "skipped"] = "clear"
    task: str | None = None
    map_index: MapIndex = UNMAPPED
    upstream: bool = False
    downstream: bool = False
    only_failed: bool = False

    @property
    def ends_run(self) -> bool:
        return not self.task and self.action in (RunState.SUCCESS, RunState.FAILED)


_InQuery = Annotated[ClearOrMarkForm, Query()]
# A task in a run, and the state that it would get.
_Row = tuple[RunRecord, TaskInstanceRecord, str]


@router.get(f"{RUN}/revise")
def show_preview(request: Request, actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: _InQuery) -> Response:
    run = stored.run(db, dag_id, run_id)
    planned = _plan(actor, db, run, form)
    changes = list(_failing(db, run) if form.ends_run and form.action == "failed" else _changes(planned, form))
    return page(
        request,
        "revise.html",
        **heading.of_run(request, db, run),
        form=form,
        changes=changes[:_MOST_SHOWN],
        count=len(changes),
        left_skipped=[task for change in planned for task in change.preview.left_skipped][:_MOST_SHOWN],
    )


@router.post(f"{RUN}/revise")
def clear_or_mark(actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: _InQuery) -> Response:
    run = stored.run(db, dag_id, run_id)
    if form.ends_run:
        clear_and_mark.mark_run(actor, db, run, RunState(form.action))
    else:
        clear_and_mark.apply(actor, db, _plan(actor, db, run, form))
    return redirect(links.run(run, task=form.task))


def _plan(actor: Actor, db: Database, run: RunRecord, form: ClearOrMarkForm) -> list[PlannedChange]:
    if form.ends_run:
        request = submit.as_success(db, run, actor.name)
        return [PlannedChange(run, request, submit.preview(db, run, request))] if form.action == "success" else []
    if form.task:
        stored.instances(db, run, form.task)
    keys = [TaskKey(form.task, form.map_index)] if form.task else None
    selection = Selection(keys, form.upstream, form.downstream, FAILURES if form.only_failed else None)
    if form.action == "clear":
        return clear_and_mark.plan_clearing(actor, db, [run], selection)
    return clear_and_mark.plan_marking(actor, db, [run], selection, TaskState(form.action))


def _changes(planned: Sequence[PlannedChange], form: ClearOrMarkForm) -> Iterator[_Row]:
    for run, _, preview in planned:
        yield from ((run, task, form.action) for task in preview.marked)
        yield from ((run, task, TaskState.PENDING) for task in preview.reset)


def _failing(db: Database, run: RunRecord) -> Iterator[_Row]:
    for task in runs.tasks_of(db, run):
        if not task.state.finished:
            yield run, task, TaskState.FAILED if task.state in LAUNCHED else TaskState.SKIPPED
