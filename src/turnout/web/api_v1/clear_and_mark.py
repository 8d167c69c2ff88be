"""Clearing and marking tasks, and setting their notes."""

from typing import Literal

from pydantic import Field

from turnout.core.errors import UserError
from turnout.operations.dags import stored
from turnout.operations.runs.task_selection import Selection
from turnout.store.db.database import Database
from turnout.web.api import clear_and_mark as v2
from turnout.web.api.common import DAG, RUN, TASK, Body, Moment
from turnout.web.api.schemas import DagRun, TaskInstances
from turnout.web.api.task_instances import get_mapped_task_instance
from turnout.web.api_v1 import runs, task_instances
from turnout.web.api_v1.common import INDEX, IndexInPath, Json, picked, router_for, translated
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUser

router = router_for()
router.dependencies.append(CLEARING)

_OF_REFERENCE = "task_id dag_id dag_run_id execution_date"


class DryRun(Body):
    dry_run: bool = True


class Includes(DryRun):
    dag_run_id: str | None = None
    include_upstream: bool = False
    include_downstream: bool = False
    include_past: bool = False
    include_future: bool = False


class Clearing(Includes):
    task_ids: list[str] | None = Field(None, min_length=1)
    start_date: Moment | None = None
    end_date: Moment | None = None
    only_failed: bool = True
    only_running: bool = False
    include_subdags: bool = False
    include_parentdag: bool = False
    reset_dag_runs: bool | None = None


class Marking(DryRun):
    new_state: Literal["success", "failed", "skipped"]


class WideMarking(Marking, Includes):
    task_id: str
    execution_date: Moment | None = None


@router.post(f"{DAG}/clearTaskInstances")
def clear_task_instances(actor: AsUser, db: Db, dag_id: str, body: Clearing) -> Json:
    _refuse_contradictions(body)
    clearing = translated(body, v2.Clearing, reset_dag_runs=True)
    # In Airflow 2, include_subdags also decides whether an ExternalTaskMarker is followed.
    reach = Selection(subdags=body.include_subdags, parents=body.include_parentdag, markers=body.include_subdags)
    if body.reset_dag_runs is False and not body.dry_run:
        _refuse_ended_runs(db, v2.clear(actor, db, dag_id, clearing.model_copy(update={"dry_run": True}), reach))
    return _references(v2.clear(actor, db, dag_id, clearing, reach))


@router.post(f"{RUN}/clear")
def clear_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: DryRun) -> Json:
    reply = v2.clear_run(actor, db, dag_id, run_id, translated(body, v2.RunClearing))
    return runs.shown(reply) if isinstance(reply, DagRun) else _references(reply)


@router.post(f"{DAG}/updateTaskInstancesState")
def mark_task_instances(actor: AsUser, db: Db, dag_id: str, body: WideMarking) -> Json:
    """Gives the task instances whose state changes."""
    if bool(body.execution_date) == bool(body.dag_run_id):
        raise UserError("Give either execution_date or dag_run_id.")
    run_id = stored.run_at(db, dag_id, body.execution_date).run_id if body.execution_date else str(body.dag_run_id)
    marking = translated(body, v2.Marking)
    preview = v2.preview_marking(actor, db, dag_id, run_id, body.task_id, marking)
    if not body.dry_run:
        v2.mark_task_instance(actor, db, dag_id, run_id, body.task_id, marking)
    return _references(preview)


@router.patch(TASK)
@router.patch(INDEX)
def mark_task_instance(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath, body: Marking
) -> Json:
    # This gives 404 for a mapped task without an index, where /api/v2 would mark every index.
    task = get_mapped_task_instance(db, dag_id, run_id, task_id, map_index)
    if not body.dry_run:
        v2.mark_task_instance(actor, db, dag_id, run_id, task_id, translated(body, v2.Marking), map_index)
    return picked(task, _OF_REFERENCE)


@router.patch(f"{TASK}/setNote")
@router.patch(f"{INDEX}/setNote")
def set_task_note(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath, body: runs.Note
) -> Json:
    get_mapped_task_instance(db, dag_id, run_id, task_id, map_index)
    v2.mark_task_instance(actor, db, dag_id, run_id, task_id, v2.Marking(note=body.note or ""), map_index)
    return task_instances.get_task_instance(db, dag_id, run_id, task_id, map_index)


def _refuse_contradictions(body: Clearing) -> None:
    if body.only_failed and body.only_running:
        raise UserError("only_running needs only_failed to be false, and it is true by default.")
    if body.dag_run_id and (body.start_date or body.end_date):
        raise UserError("Give either dag_run_id, or start_date and end_date.")
    if body.start_date and body.end_date and body.start_date > body.end_date:
        raise UserError("start_date is after end_date.")


def _refuse_ended_runs(db: Database, preview: TaskInstances) -> None:
    for dag_id, run_id in sorted({(task.dag_id, task.dag_run_id) for task in preview.task_instances}):
        if stored.run(db, dag_id, run_id).state.finished:
            raise UserError(f"reset_dag_runs cannot be false: {run_id} has ended, and goes on if a task is cleared.")


def _references(found: TaskInstances) -> Json:
    return {"task_instances": [picked(task, _OF_REFERENCE) for task in found.task_instances]}
