"""The changes that both the pages and the REST API make. Each is recorded with who made it."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnout.control import create_run, submit
from turnout.control.run_request import RunRequest
from turnout.core import events
from turnout.core.clear_and_mark import ChangePreview
from turnout.core.errors import UserError, listing
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.timetables import Interval
from turnout.operations.dags import pause
from turnout.operations.runs import task_selection
from turnout.operations.runs.task_selection import Selection
from turnout.store import dags, runs, users, versions
from turnout.store.db.database import Database
from turnout.web import finding, values
from turnout.web.auth.access import Caller


class PlannedChange(NamedTuple):
    """A clearing or a marking in one run, with what it would change."""

    run: RunRecord
    request: events.Clear | events.Mark
    revision: ChangePreview


def record(db: Database, caller: Caller, what: str, dag_id: str | None = None, run_id: str | None = None) -> None:
    users.add_action(db, time.time(), caller.name, what, dag_id, run_id)


def trigger(
    db: Database, caller: Caller, dag_id: str, request: RunRequest, interval: Interval | None = None
) -> RunRecord:
    dag = finding.active_dag(db, dag_id)
    values.check_unmasked(request.conf)
    if (file := dags.file(db, dag.path)) and file.error:
        raise UserError(f"The file of {dag_id} does not load now:\n{file.error}")
    run, _ = create_run.trigger(db, versions.load(db, dag.version_id), request._replace(user=caller.name), interval)
    record(db, caller, "triggered a run", dag_id, run.run_id)
    return run


def set_paused(db: Database, caller: Caller, dag_id: str, paused: bool) -> None:
    if finding.dag(db, dag_id).is_paused != paused:
        pause.set_paused(db, dag_id, paused)
        record(db, caller, "paused the DAG" if paused else "unpaused the DAG", dag_id)


def plan(
    db: Database, caller: Caller, of_runs: Iterable[RunRecord], selection: Selection, state: TaskState | None
) -> list[PlannedChange]:
    """Marks the tasks with `state` or, without one, clears them."""
    targets = [task_selection.in_run(db, run, selection) for run in of_runs]
    requests = (
        task_selection.clearings(db, targets, selection.states, caller.name)
        if state is None
        else [(run, events.Mark(keys, state, caller.name)) for run, keys in targets]
    )
    return [PlannedChange(run, request, submit.preview(db, run, request)) for run, request in requests]


def carry_out(db: Database, caller: Caller, orders: Sequence[PlannedChange]) -> None:
    for run, request, revision in orders:
        if revision.marked or revision.reset:
            submit.submit(db, run, request)
            named = listing([str(each.key) for each in revision.marked or revision.reset], most=8)
            what = f"marked {named} as {request.state}" if isinstance(request, events.Mark) else f"cleared {named}"
            record(db, caller, what, run.dag_id, run.run_id)


def mark_run(db: Database, caller: Caller, run: RunRecord, state: RunState) -> None:
    submit.mark_run(db, run, state, caller.name)
    record(db, caller, f"marked the run as {state}", run.dag_id, run.run_id)


def note_run(db: Database, caller: Caller, run: RunRecord, note: str) -> None:
    with db.transaction():
        runs.update(db, run, note=note or None)
        record(db, caller, "changed the run's note", run.dag_id, run.run_id)
