"""What clearing or marking a user's selection of tasks would do, in each run that it reaches."""

from collections.abc import Iterable

from msgspec.structs import replace

from turnout.core.events import Mark, Resume
from turnout.core.records import RunRecord
from turnout.core.states import TaskState
from turnout.operations.actor import Actor
from turnout.operations.runs import task_selection
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.operations.runs.version_choice import VersionChoice
from turnout.store.db.database import Database


def plan_clearing(
    actor: Actor,
    db: Database,
    of_runs: Iterable[RunRecord],
    tasks: Selection,
    latest: bool | None = None,
    *,
    choice: VersionChoice | None = None,
) -> list[PlannedChange]:
    """`latest` is as for VersionChoice. A caller that has a `choice` gives it instead, so that files are read once."""
    # They are read first, so that only what the clearing goes on to can be hidden.
    chosen = list(of_runs)
    with db.showing_all():
        requests = task_selection.clearings(actor, db, chosen, tasks, choice or VersionChoice(db, latest))
    return [PlannedChange.of(db, run, request) for run, request in requests]


def plan_marking(
    actor: Actor,
    db: Database,
    of_runs: Iterable[RunRecord],
    tasks: Selection,
    state: TaskState,
    latest: bool | None = None,
    *,
    choice: VersionChoice | None = None,
) -> list[PlannedChange]:
    """Only a marking that lets other tasks run moves its run to another version."""
    choice, planned = choice or VersionChoice(db, latest), []
    for run in of_runs:
        request = Mark(task_selection.in_run(db, run, tasks).keys, state, actor.name)
        change = PlannedChange.of(db, run, request)
        if change.runs_tasks and (resume := choice.resume(run)):
            moved = PlannedChange.of(db, run, replace(request, resume=resume))
            lacks_marked = len(moved.preview.marked) < len(change.preview.marked)
            own = replace(request, resume=Resume(run.version_id, is_pinned=True))
            change = change._replace(request=own) if lacks_marked else moved
        planned.append(change)
    return planned
