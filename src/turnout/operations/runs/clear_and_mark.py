"""Clearing and marking runs and tasks, and setting their notes. A change is planned first, so that it can be shown."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from turnout.control import submit
from turnout.core.clear_and_mark import ChangePreview
from turnout.core.errors import listing
from turnout.core.events import Clear, Mark
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.runs import task_selection
from turnout.operations.runs.task_selection import Selection
from turnout.store import page_queries, runs
from turnout.store.db.database import Database


class PlannedChange(NamedTuple):
    """A clearing or a marking in one run, with the tasks that it would change."""

    run: RunRecord
    request: Clear | Mark
    preview: ChangePreview


def plan_clearing(actor: Actor, db: Database, of_runs: Iterable[RunRecord], tasks: Selection) -> list[PlannedChange]:
    requests = task_selection.clearings(db, of_runs, tasks, actor.name)
    return [PlannedChange(run, request, submit.preview(db, run, request)) for run, request in requests]


def plan_marking(
    actor: Actor, db: Database, of_runs: Iterable[RunRecord], tasks: Selection, state: TaskState
) -> list[PlannedChange]:
    requests = ((run, Mark(task_selection.in_run(db, run, tasks).keys, state, actor.name)) for run in of_runs)
    return [PlannedChange(run, request, submit.preview(db, run, request)) for run, request in requests]


def apply(actor: Actor, db: Database, changes: Sequence[PlannedChange], note: str | None = None) -> None:
    """`note` is set on the tasks that were cleared. As part of the clearing, it has no line in the audit log."""
    for run, request, preview in changes:
        if changed := preview.marked or preview.reset:
            change_tasks(actor, db, run, request, [task.key for task in changed])
    if note is not None:
        for run, _, preview in changes:
            page_queries.set_notes(db, run.id, [task.key for task in preview.reset], note)


def change_tasks(actor: Actor, db: Database, run: RunRecord, request: Clear | Mark, changed: Iterable[TaskKey]) -> None:
    submit.submit(db, run, request)
    names = listing([str(key) for key in changed], most=8)
    what = f"marked {names} as {request.state}" if isinstance(request, Mark) else f"cleared {names}"
    actor.audit(db, what, run.dag_id, run.run_id)


def mark_run(actor: Actor, db: Database, run: RunRecord, state: RunState) -> None:
    submit.mark_run(db, run, state, actor.name)
    actor.audit(db, f"marked the run as {state}", run.dag_id, run.run_id)


def set_run_note(actor: Actor, db: Database, run: RunRecord, note: str | None) -> None:
    with db.transaction():
        runs.update(db, run, note=note)
        actor.audit(db, "changed the run's note", run.dag_id, run.run_id)


def set_task_notes(actor: Actor, db: Database, run: RunRecord, keys: Collection[TaskKey], note: str) -> None:
    page_queries.set_notes(db, run.id, keys, note)
    actor.audit(db, "changed the note of a task", run.dag_id, run.run_id)
