"""Clearing and marking tasks."""

from collections.abc import Sequence
from typing import Literal

from fastapi import HTTPException
from msgspec.structs import replace

from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.operations.runs import change_plans, clear_and_mark, task_selection
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.web.api.common import DAG, RUN, TASK, Body, Index, Moment, Names, NumberInPath, masked_by, router_for
from turnout.web.api.schemas import DagRun, PreviousNote, Serializer, TaskInstances
from turnout.web.app_state import CLEARING, Db
from turnout.web.auth.access import AsUser

router = router_for("Clearing and marking")
router.dependencies.append(CLEARING)


class Previewed(Body):
    preview_token: str | None = None


class Includes(Previewed):
    run_on_latest_version: bool | None = None
    include_upstream: bool = False
    include_downstream: bool = False
    include_past: bool = False
    include_future: bool = False


class Clearing(Includes):
    dry_run: bool = True
    only_failed: bool = True
    only_running: bool = False
    only_skipped: bool = False
    dag_run_id: str | None = None
    task_ids: list[str | tuple[str, Index]] | None = None
    start_date: Moment | None = None
    end_date: Moment | None = None
    prevent_running_task: bool = False
    note: str | None = None
    reset_dag_runs: bool = True


class RunClearing(Previewed):
    dry_run: bool = True
    only_failed: bool = False
    only_skipped: bool = False
    note: str | None = None
    only_new: Literal[False] = False
    run_on_latest_version: bool | None = None


class RunMarking(Body):
    state: Literal["success", "failed"]


class Marking(Includes):
    new_state: Literal["success", "failed", "skipped"] | None = None
    note: str | None = None
    previous_note: PreviousNote = None


@router.post(f"{DAG}/clearTaskInstances")
def clear_task_instances(actor: AsUser, db: Db, dag_id: str, body: Clearing) -> TaskInstances:
    """Without `run_on_latest_version`, a running run keeps its version, and any other takes the latest."""
    return clear(actor, db, dag_id, body, Selection())


def clear(actor: Actor, db: Database, dag_id: str, body: Clearing, reach: Selection) -> TaskInstances:
    """`reach` says which other DAGs the clearing goes on into."""
    stored.version(db, dag_id)
    if not (body.reset_dag_runs or body.dry_run):
        raise UserError("reset_dag_runs cannot be false: a run always goes on when a task of it is cleared.")
    named = [TaskKey(each) if isinstance(each, str) else TaskKey(*each) for each in body.task_ids or ()]
    keys = None if body.task_ids is None else named
    # only_failed is true by default, which whoever asks for only_skipped does not mean.
    only_failed = body.only_failed and (not body.only_skipped or "only_failed" in body.model_fields_set)
    states = task_selection.wanted_states(only_failed, body.only_running, only_skipped=body.only_skipped)
    selection = reach._replace(
        keys=keys, upstream=body.include_upstream, downstream=body.include_downstream, states=states
    )
    if body.dag_run_id is not None:
        chosen = _included_runs(db, stored.run(db, dag_id, body.dag_run_id), body, selection)
    else:
        since = body.start_date.timestamp() if body.start_date and not body.include_past else None
        until = body.end_date.timestamp() if body.end_date and not body.include_future else None
        chosen = task_selection.runs_between(db, dag_id, since, until, selection)
    planned = change_plans.plan_clearing(actor, db, chosen, selection, body.run_on_latest_version)
    if body.dry_run:
        return _preview(db, planned)
    changed = (task for each in planned for task in each.preview.changed)
    if body.prevent_running_task and any(task.state is TaskState.RUNNING for task in changed):
        raise HTTPException(409, "Nothing was cleared, since a task is running and prevent_running_task is set.")
    # No task may begin between that check and the clearing.
    token = body.preview_token or (clear_and_mark.token_of(planned) if body.prevent_running_task else None)
    clear_and_mark.apply(actor, db, planned, body.note, token=token)
    # Show the tasks as the clearing left them. By now they may have run again.
    cleared = [(run, replace(task, state=TaskState.PENDING, reason=None)) for run, task in _reset(planned)]
    return Serializer(db).tasks(cleared)


@router.post(f"{RUN}/clear")
def clear_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: RunClearing) -> TaskInstances | DagRun:
    """A dry run gives the task instances, and a real one the run."""
    run = stored.run(db, dag_id, run_id)
    selection = Selection(states=task_selection.wanted_states(body.only_failed, only_skipped=body.only_skipped))
    planned = change_plans.plan_clearing(actor, db, [run], selection, body.run_on_latest_version)
    if body.dry_run:
        return _preview(db, planned)
    clear_and_mark.apply(actor, db, planned, token=body.preview_token)
    if body.note is not None:
        clear_and_mark.set_run_note(actor, db, run, body.note or None)
    return Serializer(db).run(stored.run(db, dag_id, run_id))


@router.patch(f"{RUN}/dry_run")
def preview_marking_of_run(actor: AsUser, db: Db, dag_id: str, run_id: str, body: RunMarking) -> TaskInstances:
    """The task instances that would be marked, and under `also_run` the teardowns."""
    return _preview(db, [clear_and_mark.plan_ending(actor, db, stored.run(db, dag_id, run_id), RunState(body.state))])


@router.patch(f"{TASK}/dry_run")
def preview_marking(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, body: Marking, map_index: Index = UNMAPPED
) -> TaskInstances:
    """The task instances that would be marked."""
    chosen, selection = _marking(db, dag_id, run_id, TaskKey(task_id, map_index), body)
    state, latest = body.new_state and TaskState(body.new_state), body.run_on_latest_version
    return _preview(db, change_plans.plan_marking(actor, db, chosen, selection, state, latest) if state else [])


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
    # A conflict over the note must leave the state as it is.
    for run, keys in targets:
        clear_and_mark.require_task_notes(db, run, keys, body.note or "", body.previous_note)
    if changes.get("new_state"):
        state, latest = TaskState(changes["new_state"]), body.run_on_latest_version
        planned = change_plans.plan_marking(actor, db, chosen, selection, state, latest)
        clear_and_mark.apply(actor, db, planned, token=body.preview_token)
    for run, keys in targets if changes.get("note") is not None else ():
        clear_and_mark.set_task_notes(actor, db, run, keys, changes["note"], body.previous_note)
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
    until = None if flags.include_future else run.logical_date
    return task_selection.runs_between(db, run.dag_id, since, until, selection)


def _preview(db: Database, planned: Sequence[PlannedChange]) -> TaskInstances:
    """Each task's `dag_version` is the version that its run would go on with."""
    serializer, named, also_run, removed = Serializer(db), [], [], []
    for change in planned:
        run, preview = _as_resumed(change), change.preview
        to_run = [serializer.task(run, task) for task in (*preview.reset, *preview.added, *preview.teardowns)]
        named += [serializer.task(run, task) for task in preview.marked] or ([] if change.ends_run else to_run)
        also_run += to_run if preview.marked or change.ends_run else []
        removed += [serializer.task(change.run, task) for task in preview.removed]
    token = clear_and_mark.token_of(planned)
    return TaskInstances(
        task_instances=named, total_entries=len(named), also_run=also_run, removed=removed, preview_token=token
    )


def _as_resumed(change: PlannedChange) -> RunRecord:
    return replace(change.run, version_id=change.resume.version_id) if change.resume else change.run


def _reset(planned: Sequence[PlannedChange]) -> list[tuple[RunRecord, TaskInstanceRecord]]:
    return [(_as_resumed(each), task) for each in planned for task in (*each.preview.reset, *each.preview.added)]
