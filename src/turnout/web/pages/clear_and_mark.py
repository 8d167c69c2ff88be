"""Clearing and marking, after a look at what would change."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel

from turnout.control import submit
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, LAUNCHED, UNMAPPED, RunState, TaskKey, TaskState
from turnout.operations.dags import lookup
from turnout.operations.runs.task_selection import Selection
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.web import actions, finding
from turnout.web.actions import PlannedChange
from turnout.web.app_state import REVISING, Db, Shared
from turnout.web.auth.access import AsUser, Caller
from turnout.web.pages import heading, links
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.rendering import MapIndex, page, page_router, see

router = page_router()
router.dependencies.append(REVISING)

_MOST_SHOWN = 200


class ClearOrMarkForm(BaseModel):
    """With no task, it is about the whole run."""

    action: Literal["clear", "success", "failed", "skipped"] = "clear"
    task: str | None = None
    map_index: MapIndex = UNMAPPED
    upstream: bool = False
    downstream: bool = False
    only_failed: bool = False

    @property
    def ends_run(self) -> bool:
        return not self.task and self.action in (RunState.SUCCESS, RunState.FAILED)


@router.get(f"{RUN}/revise")
def preview(
    request: Request,
    caller: AsUser,
    db: Db,
    shared: Shared,
    dag_id: DagId,
    run_id: RunId,
    wish: Annotated[ClearOrMarkForm, Query()],
) -> Response:
    run = finding.run(db, dag_id, run_id)
    orders = _orders(db, caller, run, wish)
    changes = list(_failing(db, run) if wish.ends_run and wish.action == "failed" else _changes(orders, wish))
    return page(
        request,
        "revise.html",
        **heading.of_run(db, shared, run),
        wish=wish,
        changes=changes[:_MOST_SHOWN],
        count=len(changes),
        left_skipped=[task for order in orders for task in order.revision.left_skipped][:_MOST_SHOWN],
    )


@router.post(f"{RUN}/revise")
def revise(caller: AsUser, db: Db, dag_id: DagId, run_id: RunId, wish: Annotated[ClearOrMarkForm, Query()]) -> Response:
    run = finding.run(db, dag_id, run_id)
    if wish.ends_run:
        actions.mark_run(db, caller, run, RunState(wish.action))
    else:
        actions.carry_out(db, caller, _orders(db, caller, run, wish))
    return see(links.run(run, task=wish.task))


def _orders(db: Database, caller: Caller, run: RunRecord, wish: ClearOrMarkForm) -> list[PlannedChange]:
    if wish.ends_run:
        request = submit.as_success(db, run, caller.name)
        return [PlannedChange(run, request, submit.preview(db, run, request))] if wish.action == "success" else []
    if wish.task:
        lookup.find_instances(db, run, wish.task)
    keys = [TaskKey(wish.task, wish.map_index)] if wish.task else None
    selection = Selection(keys, wish.upstream, wish.downstream, FAILURES if wish.only_failed else None)
    return actions.plan(db, caller, [run], selection, None if wish.action == "clear" else TaskState(wish.action))


def _changes(
    orders: Sequence[PlannedChange], wish: ClearOrMarkForm
) -> Iterator[tuple[RunRecord, TaskInstanceRecord, str]]:
    for run, _, revision in orders:
        yield from ((run, task, wish.action) for task in revision.marked)
        yield from ((run, task, TaskState.PENDING) for task in revision.reset)


def _failing(db: Database, run: RunRecord) -> Iterator[tuple[RunRecord, TaskInstanceRecord, str]]:
    for task in runs.tasks_of(db, run):
        if not task.state.finished:
            yield run, task, TaskState.FAILED if task.state in LAUNCHED else TaskState.SKIPPED
