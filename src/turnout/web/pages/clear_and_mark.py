"""The page that previews a clearing or a marking, and the route that applies it."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.core.errors import Conflict
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.operations.runs import change_plans, clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection, wanted_states
from turnout.operations.runs.version_choice import VersionChoice
from turnout.store.db.database import Database
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUser
from turnout.web.pages import links
from turnout.web.pages.across import preview
from turnout.web.pages.history import run_heading
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.render import MapIndex, page, page_router, redirect

router = page_router()
router.dependencies.append(CLEARING)


class ClearOrMarkForm(BaseModel):
    """What to clear or mark. With no task, the action applies to the whole run."""

    action: Literal["clear", "success", "failed", "skipped"] = "clear"
    task: str | None = None
    map_index: MapIndex = UNMAPPED
    upstream: bool = False
    downstream: bool = False
    only_failed: bool = False
    only_skipped: bool = False
    latest: bool | None = None
    # Of the preview that the user saw. In a request for the page, it is there because that preview no longer holds.
    token: str | None = None

    @property
    def ends_run(self) -> bool:
        return not self.task and self.action in (RunState.SUCCESS, RunState.FAILED)


_InQuery = Annotated[ClearOrMarkForm, Query()]


@router.get(f"{RUN}/revise")
def show_preview(request: Request, actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: _InQuery) -> Response:
    run = stored.run(db, dag_id, run_id)
    planned = _plan(actor, db, run, form, choice := VersionChoice(db, form.latest))
    own = next((change.resume for change in planned if change.runs_tasks and change.run.id == run.id), None)
    return page(
        request,
        "revise.html",
        **run_heading.of(request, db, run),
        form=form,
        preview=preview.of(db, planned, choice),
        chosen_id=own.version_id if own else None,
        latest_id=choice.latest_id(run) if own else None,
    )


@router.post(f"{RUN}/revise")
def clear_or_mark(request: Request, actor: AsUser, db: Db, dag_id: DagId, run_id: RunId, form: _InQuery) -> Response:
    run = stored.run(db, dag_id, run_id)
    try:
        clear_and_mark.apply(actor, db, _plan(actor, db, run, form, VersionChoice(db, form.latest)), token=form.token)
    except Conflict:
        return redirect(links.here(request))
    return redirect(links.run(run, task=form.task))


def _plan(
    actor: Actor, db: Database, run: RunRecord, form: ClearOrMarkForm, choice: VersionChoice
) -> list[PlannedChange]:
    if form.ends_run:
        return [clear_and_mark.plan_ending(actor, db, run, RunState(form.action))]
    if form.task:
        stored.instances(db, run, form.task)
    keys = [TaskKey(form.task, form.map_index)] if form.task else None
    states = wanted_states(form.only_failed, only_skipped=form.only_skipped)
    selection = Selection(keys, form.upstream, form.downstream, states)
    if form.action == "clear":
        return change_plans.plan_clearing(actor, db, [run], selection, choice=choice)
    return change_plans.plan_marking(actor, db, [run], selection, TaskState(form.action), choice=choice)
