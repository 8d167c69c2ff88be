"""Clearing and marking. A run with a living owner is changed by that owner, and any other run by this process."""

import signal
import time
from collections.abc import Iterable

from turnout import settings
from turnout.control import owners, status_files
from turnout.core import clear_and_mark, events
from turnout.core.clear_and_mark import ChangePreview
from turnout.core.errors import UserError
from turnout.core.events import Request, TaskInstanceRecord
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.run import RunStateMachine
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.processes.adopted import POLL_SECONDS
from turnout.runner.ipc import status_file
from turnout.store import ownership, runs, versions
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import Database
from turnout.store.write_batch import WriteBatch

_TIMEOUT_SECONDS = 30.0


def preview(db: Database, run: RunRecord, request: events.Clear | events.Mark) -> ChangePreview:
    topology = Topology(versions.load(db, run.version_id).graph)
    return clear_and_mark.plan(topology, runs.tasks_of(db, run), request)


def as_success(db: Database, run: RunRecord, user: str | None) -> events.Mark:
    """The request that marks a whole run as a success. Skipped tasks stay skipped."""
    keys = tuple(task.key for task in runs.tasks_of(db, run) if task.state is not TaskState.SKIPPED)
    return events.Mark(keys, TaskState.SUCCESS, user, ends_run=True)


def mark_run(db: Database, run: RunRecord, state: RunState, user: str | None) -> None:
    """Any state but success and failed sends a finished run back to the queue."""
    if state is RunState.SUCCESS:
        submit(db, run, as_success(db, run, user))
    else:
        submit(db, run, (events.FailRun if state is RunState.FAILED else events.QueueRun)(user))


def submit(db: Database, run: RunRecord, request: Request, *, wait: bool = True) -> None:
    """With `wait`, the change is committed when this returns."""
    if isinstance(request, events.Clear) and request.with_subdags:
        for child in subdag_runs(db, run, request.keys):
            keys = tuple(task.key for task in runs.tasks_of(db, child))
            submit(db, child, events.Clear(keys, request.user, awaits_parent=True), wait=wait)
    number, deadline, pause = None, time.monotonic() + _TIMEOUT_SECONDS, 0.002
    while True:
        with db.transaction():
            if number and not ownership.has_request(db, number):
                return
            if not (current := runs.by_id(db, run.id)):
                raise UserError(f"The run {run.run_id} has been deleted.")
            if not (holder := holder_of(current)):
                ownership.remove_requests(db, [number] if number else [])
                to_stop = _apply(db, current, request)
                break
            number = number or ownership.add_request(db, run.id, request)
        owners.wake(holder)
        if not wait:
            return
        if time.monotonic() > deadline:
            raise UserError(
                f"The process that drives {run.run_id} does not answer. It will make the change when it does."
            )
        time.sleep(pause := min(pause * 2, 0.25))
    stop_orphans(to_stop, wait=wait)
    owners.wake(SCHEDULER)


def holder_of(run: RunRecord) -> str | None:
    """The living owner that has the run in memory, if any."""
    is_held = run.owner and run.owner != SCHEDULER and not run.state.finished and owners.is_alive(run.owner)
    return run.owner if is_held else None


def stop_orphans(paths: Iterable[str], *, wait: bool = True) -> None:
    """Stops tasks by their status files. Without `wait`, the scheduler that takes the run finishes the job."""
    paths = list(paths)
    alive = [path for path in paths if status_file.send_signal(path, signal.SIGTERM)]
    if not wait:
        return
    deadline = time.monotonic() + settings.number("core", "killed_task_cleanup_time")
    while time.monotonic() < deadline and (alive := [path for path in alive if status_file.read(path).is_alive]):
        time.sleep(POLL_SECONDS)
    for path in paths:
        status_file.send_signal(path, signal.SIGKILL)
        status_file.remove(path)


def _apply(db: Database, run: RunRecord, request: Request) -> list[str]:
    """Returns the status files of the tasks that must stop."""
    topology, stored = Topology(versions.load(db, run.version_id).graph), runs.instances(db, run.id)
    launches = {instance.key: instance.launch for instance in stored}
    machine = restored(topology, run, stored, settings.integer("core", "max_map_length"))
    if run.owner and not run.state.finished:
        leases.revoke(db, run.owner)
    batch, was_over = WriteBatch(db), run.state.finished
    if run.state is RunState.RUNNING:
        batch.record(run, machine.apply(events.Begin(), time.time()))
    batch.record(run, step := machine.apply(request, time.time()))
    batch.commit()
    owes_callback = not was_over and run.started_at is not None and run.state in topology.graph.callbacks
    # An unfinished run with no owner is one whose tasks a script runs by hand.
    if step.changes and (run.owner if not was_over else not run.state.finished):
        is_parked = isinstance(request, events.Clear) and request.awaits_parent and run.state is RunState.QUEUED
        runs.update(db, run, owner=SCHEDULER if owes_callback or not (run.state.finished or is_parked) else None)
    for key in step.stop if db.is_shared else ():
        assignments.stop(db, run.id, key, launches[key])
    return [status_files.StatusFiles().path(run.id, topology, key, launches[key]) for key in step.stop]


def restored(
    topology: Topology, record: RunRecord, stored: list[TaskInstanceRecord], max_map_length: int
) -> RunStateMachine:
    ended_as = record.state if record.state.finished else None
    return RunStateMachine(
        topology, stored, started_at=record.started_at, ended_as=ended_as, max_map_length=max_map_length
    )


def subdag_runs(db: Database, run: RunRecord, keys: Iterable[TaskKey]) -> list[RunRecord]:
    named = {key.task_id for key in keys}
    tasks = versions.load(db, run.version_id).graph.tasks
    found = (runs.get(db, task.subdag, run.run_id) for task in tasks if task.subdag and task.task_id in named)
    return list(filter(None, found))
