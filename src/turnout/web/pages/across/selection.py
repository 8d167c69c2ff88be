"""Clearing or marking a selection of runs or task instances from several DAGs, after a preview."""

from collections import defaultdict
from collections.abc import Collection
from typing import Annotated, ClassVar, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.core.errors import Conflict, UserError
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.runs import change_plans, clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection, wanted_states
from turnout.operations.runs.version_choice import VersionChoice
from turnout.store.across import listings
from turnout.store.db.database import Database
from turnout.web.app_state import CLEARING, AppState, Db, state_of
from turnout.web.auth.access import AsUserOfSomeDag
from turnout.web.pages import links
from turnout.web.pages.across import filters, preview
from turnout.web.pages.across.filters import RunFilters, TaskFilters, Text
from turnout.web.pages.render import page, page_router, redirect

router = page_router()
router.dependencies.append(CLEARING)

_MOST_RUNS, _MOST_TASKS = 200, 2000


class _Change(BaseModel):
    pick: list[Text] = []
    # Whether it is of all that match the filters, and not of those that were picked.
    every: bool = False
    latest: bool | None = None
    # Of the preview that the user saw.
    token: Text | None = None


class RunChange(RunFilters, _Change):
    noun: ClassVar = "run"
    action: Literal["clear", "success", "failed"] = "clear"
    only_failed: bool = False
    only_skipped: bool = False

    def plan(self, actor: Actor, db: Database, shared: AppState, choice: VersionChoice) -> list[PlannedChange]:
        if self.every:
            chosen, more = listings.find_runs(db, self.scope(db, shared), self.state or None, None, _MOST_RUNS)
            _refuse_if(bool(more))
        else:
            chosen = _runs(db, {filters.named(each)[0] for each in self.pick})
        if self.action != "clear":
            return [clear_and_mark.plan_ending(actor, db, run, RunState(self.action)) for run in chosen]
        selection = Selection(states=wanted_states(self.only_failed, only_skipped=self.only_skipped))
        return change_plans.plan_clearing(actor, db, chosen, selection, choice=choice)


class TaskChange(TaskFilters, _Change):
    noun: ClassVar = "task"
    action: Literal["clear", "success", "failed", "skipped"] = "clear"
    upstream: bool = False
    downstream: bool = False

    def plan(self, actor: Actor, db: Database, shared: AppState, choice: VersionChoice) -> list[PlannedChange]:
        by_run: dict[int, list[TaskKey]] = defaultdict(list)
        for run, task in self._chosen(db, shared):
            by_run[run] += [task] if task else []
        chosen = _runs(db, by_run.keys())
        selection = Selection(upstream=self.upstream, downstream=self.downstream, keys_by_run=by_run)
        if self.action == "clear":
            return change_plans.plan_clearing(actor, db, chosen, selection, choice=choice)
        return change_plans.plan_marking(actor, db, chosen, selection, TaskState(self.action), choice=choice)

    def _chosen(self, db: Database, shared: AppState) -> list[tuple[int, TaskKey | None]]:
        if not self.every:
            return list(map(filters.named, self.pick))
        found, more = listings.find_tasks(db, self.scope(db, shared), self.of_tasks, None, _MOST_TASKS)
        _refuse_if(bool(more))
        return [(each.run.id, each.task.key) for each in found]


_OfRuns = Annotated[RunChange, Query()]
_OfTasks = Annotated[TaskChange, Query()]


@router.get("/runs/revise")
def preview_runs(request: Request, actor: AsUserOfSomeDag, db: Db, form: _OfRuns) -> Response:
    return _show(request, actor, db, form)


@router.get("/tasks/revise")
def preview_tasks(request: Request, actor: AsUserOfSomeDag, db: Db, form: _OfTasks) -> Response:
    return _show(request, actor, db, form)


@router.post("/runs/revise")
def change_runs(request: Request, actor: AsUserOfSomeDag, db: Db, form: _OfRuns) -> Response:
    return _apply(request, actor, db, form)


@router.post("/tasks/revise")
def change_tasks(request: Request, actor: AsUserOfSomeDag, db: Db, form: _OfTasks) -> Response:
    return _apply(request, actor, db, form)


def _show(
    request: Request, actor: Actor, db: Database, form: RunChange | TaskChange, conflict: Conflict | None = None
) -> Response:
    planned = form.plan(actor, db, state_of(request), choice := VersionChoice(db, form.latest))
    context = {"noun": form.noun, "form": form, "preview": preview.of(db, planned, choice), "conflict": conflict}
    return page(request, "across/revise.html", status=409 if conflict else 200, **context)


def _apply(request: Request, actor: Actor, db: Database, form: RunChange | TaskChange) -> Response:
    if not form.token:
        return redirect(links.here(request))
    planned = form.plan(actor, db, state_of(request), VersionChoice(db, form.latest))
    try:
        clear_and_mark.apply(actor, db, planned, token=form.token)
    except Conflict as conflict:
        # Some runs may have been changed before the one that differed, which the message says.
        return _show(request, actor, db, form, conflict)
    return redirect(links.to(f"/{form.noun}s", **form.chosen, changed=sum(each.has_effect for each in planned)))


def _runs(db: Database, ids: Collection[int]) -> list[RunRecord]:
    _refuse_if(len(ids) > _MOST_RUNS)
    return sorted(listings.runs_by_id(db, ids).values(), key=lambda run: (-run.logical_date, -run.id))


def _refuse_if(is_too_wide: bool) -> None:
    if is_too_wide:
        raise UserError(
            f"One change can take up to {_MOST_RUNS} runs and {_MOST_TASKS:,} task instances, and more than that may "
            "match. Go back and narrow the filters, by DAG or by date."
        )
