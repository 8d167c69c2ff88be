"""Clearing and marking tasks."""

from collections.abc import Sequence
from typing import Literal

from fastapi import HTTPException
from msgspec.structs import replace

from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, UNMAPPED, TaskKey, TaskState
from turnout.operations.dags import stored
from turnout.operations.runs import clear_and_mark, task_selection
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.store import runs, searches
from turnout.store.db.database import Database
from turnout.store.searches import Condition
from turnout.web.api.common import DAG, RUN, TASK, Body, Index, Moment, Names, NumberInPath, masked_by, router_for
from turnout.web.api.schemas import DagRun, Serializer, TaskInstances
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUser

router = router_for("Clearing and marking")
router.dependencies.append(CLEARING)


class Includes(Body):
    include_upstream: bool = False
    include_downstream: bool = False
    include_past: bool = False
    include_future: bool = False


class Clearing(Includes):
    dry_run: bool = True
    only_failed: bool = True
    only_running: bool = False
    dag_run_id: str | None = None
    task_ids: list[str | tuple[str, Index]] | None = None
    start_date: Moment | None = None
    end_date: Moment | None = None
    prevent_running_task: bool = False
    note: str | None = None
    reset_dag_runs: bool = True
    run_on_latest_version: bool | None = None


class RunClearing(Body):
    dry_run: bool = True
    only_failed: bool = False
    note: str | None = None
    only_new: Literal[False] = False
    run_on_latest_version: bool | None = None


class Marking(Includes):
    new_state: Literal["success", "failed", "skipped"] | None = None
    note: str | None = None


@router.post(f"{DAG}/clearTaskInstances")
def clear_task_instances(actor: AsUser, db: Db, dag_id: str, body: Clearing) -> TaskInstances:
    """A task that is cleared runs with the DAG as it is now."""
    stored.version(db, dag_id)
    if not (body.reset_dag_runs or body.dry_run):
        raise UserError("reset_dag_runs cannot be false: a run always goes on when a task of it is cleared.")
    named = [TaskKey(each) if isinstance(each, str) else TaskKey(*each) for each in body.task_ids or ()]
    keys = None if body.task_ids is None else named
    states = task_selection.wanted_states(body.only_failed, body.only_running)
    selection = Selection(keys, body.include_upstream, body.include_downstream, states)
    if body.dag_run_id is not None:
        chosen = _included_runs(db, stored.run(db, dag_id, body.dag_run_id), body, selection)
    else:
        since = body.start_date.timestamp() if body.start_date and not body.include_past else None
        until = body.end_date.timestamp() if body.end_date and not body.include_future else None
        chosen = _between(db, dag_id, since, until, selection)
    planned = clear_and_mark.plan_clearing(actor, db, chosen, selection)
    if body.dry_run:
        return Serializer(db).tasks(_reset(planned))
    if body.prevent_running_task and any(task.state is TaskState.RUNNING for _, task in _reset(planned)):
        raise HTTPException(409, "Nothing was cleared, since a task is running and prevent_running_task is set.")
    clear_and_mark.apply(actor, db, planned, body.note)
    # Show the tasks as the clearing left them. By now they may have run again.
    cleared = [(run, replace(task, state=TaskState.PENDING, reason=None)) for run, task in _reset(planned)]
    return Serializer(db).tasks(cleared)


@router.post(f"{RUN}/clear")
def clear_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: RunClearing) -> TaskInstances | DagRun:
    """A dry run gives the task instances, and a real one the run."""
    run = stored.run(db, dag_id, run_id)
    planned = clear_and_mark.plan_clearing(actor, db, [run], Selection(states=FAILURES if body.only_failed else None))
    if body.dry_run:
        return Serializer(db).tasks(_reset(planned))
    clear_and_mark.apply(actor, db, planned)
    if body.note is not None:
        clear_and_mark.set_run_note(actor, db, run, body.note or None)
    return Serializer(db).run(stored.run(db, dag_id, run_id))


@router.patch(f"{TASK}/dry_run")
def preview_marking(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, body: Marking, map_index: Index = UNMAPPED
) -> TaskInstances:
    """The task instances that would be marked."""
    chosen, selection = _marking(db, dag_id, run_id, TaskKey(task_id, map_index), body)
    state = body.new_state and TaskState(body.new_state)
    planned = clear_and_mark.plan_marking(actor, db, chosen, selection, state) if state else []
    return Serializer(db).tasks([(run, task) for run, _, preview in planned for task in preview.marked])


@router.patch(f"{TASK}/{{map_index}}/dry_run")
def preview_marking_of_index(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, map_index: NumberInPath, body: Marking
) -> TaskInstances:
    return preview_marking(actor, db, dag_id, run_id, task_id, body, map_index)


@router.patch(TASK)
def mark_task_instance(
    actor: AsUser,
    db: Db,
    dag_id: str,
    run_id: str,
    task_id: str,
    body: Marking,
    map_index: Index = UNMAPPED,
    update_mask: Names = None,
) -> TaskInstances:
    """Without an index, every index of a mapped task."""
    chosen, selection = _marking(db, dag_id, run_id, TaskKey(task_id, map_index), body)
    changes, targets = masked_by(update_mask, body), [task_selection.in_run(db, run, selection) for run in chosen]
    if changes.get("new_state"):
        planned = clear_and_mark.plan_marking(actor, db, chosen, selection, TaskState(changes["new_state"]))
        clear_and_mark.apply(actor, db, planned)
    for run, keys in targets if changes.get("note") is not None else ():
        clear_and_mark.set_task_notes(actor, db, run, keys, changes["note"])
    named = [(run, set(keys)) for run, keys in targets]
    now = [(run, task) for run, keys in named for task in runs.tasks_of(db, run) if task.key in keys]
    return Serializer(db).tasks(now)


@router.patch(f"{TASK}/{{map_index}}")
def mark_index(
    actor: AsUser,
    db: Db,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: NumberInPath,
    body: Marking,
    update_mask: Names = None,
) -> TaskInstances:
    return mark_task_instance(actor, db, dag_id, run_id, task_id, body, map_index, update_mask)


def _marking(
    db: Database, dag_id: str, run_id: str, key: TaskKey, flags: Includes
) -> tuple[list[RunRecord], Selection]:
    run = stored.run(db, dag_id, run_id)
    if key.map_index == UNMAPPED:
        stored.instances(db, run, key.task_id)
    else:
        stored.task(db, run, *key)
    selection = Selection([key], flags.include_upstream, flags.include_downstream)
    return _included_runs(db, run, flags, selection), selection


def _included_runs(db: Database, run: RunRecord, flags: Includes, selection: Selection) -> list[RunRecord]:
    if not (flags.include_past or flags.include_future):
        return [run]
    since = None if flags.include_past else run.logical_date
    return _between(db, run.dag_id, since, None if flags.include_future else run.logical_date, selection)


def _between(db: Database, dag_id: str, since: float | None, until: float | None, chosen: Selection) -> list[RunRecord]:
    """Finds only runs with a task in one of the chosen states, so that clearing failures does not read every run."""
    of_run = [Condition("dag_id", "in", [dag_id])]
    of_run += [] if since is None else [Condition("logical_date", "gte", since)]
    of_run += [] if until is None else [Condition("logical_date", "lte", until)]
    of_task = [Condition("state", "in", list(chosen.states))] if chosen.states else []
    if of_task and chosen.keys is not None and not (chosen.upstream or chosen.downstream):
        of_task.append(Condition("task_id", "in", {key.task_id for key in chosen.keys}))
    return searches.runs_with_tasks(db, of_run, of_task)


def _reset(planned: Sequence[PlannedChange]) -> list[tuple[RunRecord, TaskInstanceRecord]]:
    return [(run, task) for run, _, preview in planned for task in preview.reset]
