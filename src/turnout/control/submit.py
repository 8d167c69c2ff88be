"""Clearing, marking and answering. A run with a living owner is changed by that owner, and any other right here."""

import signal
import time
from collections.abc import Iterable

from msgspec.structs import replace

from turnout import settings
from turnout.control import owners, status_files
from turnout.core import events, reasons
from turnout.core.errors import Conflict, UserError
from turnout.core.events import Request, TaskChange, TaskInstanceRecord
from turnout.core.machine import clear_and_mark
from turnout.core.machine.clear_and_mark import ChangePreview
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.processes.adopted import POLL_SECONDS
from turnout.runner.ipc import status_file
from turnout.store import ownership, runs, versions
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import Database
from turnout.store.versions import Version
from turnout.store.write_batch import WriteBatch

_TIMEOUT_SECONDS = 30.0


class Outdated(Conflict):
    """The run would no longer change as its preview showed."""

    def __init__(self, run: RunRecord) -> None:
        super().__init__(f"The run {run.run_id} of {run.dag_id} has changed since the preview, so it is left as it is.")


class Pending(UserError):
    """The request is stored, and the run's owner has yet to apply it."""

    def __init__(self, run: RunRecord) -> None:
        super().__init__(f"The process that drives {run.run_id} does not answer. It will make the change when it does.")


def preview(db: Database, run: RunRecord, request: TaskChange) -> ChangePreview:
    topology = other_topology(db, run, request) or Topology(versions.load(db, run.version_id).graph)
    runs_teardowns = _has_begun(run, request) and run.owner is not None
    return clear_and_mark.plan(topology, runs.instances(db, run.id), request, runs_teardowns=runs_teardowns)


def _has_begun(run: RunRecord, request: Request) -> bool:
    """A run that gave way is queued, but its setups may have run. So it begins again in order to be stopped."""
    stops = isinstance(request, events.FailRun) or (isinstance(request, events.Mark) and request.ends_run)
    return run.state is RunState.RUNNING or (stops and isinstance(run.reason, reasons.GaveWay))


def other_topology(db: Database, run: RunRecord, request: Request) -> Topology | None:
    return Topology(version.graph) if (version := other_version(db, run, request)) else None


def other_version(db: Database, run: RunRecord, request: Request) -> Version | None:
    """The version that the request moves the run to, if it does."""
    resume = request.resume if isinstance(request, events.Clear | events.Mark) else None
    return versions.load(db, resume.version_id) if resume and resume.version_id != run.version_id else None


def submit(db: Database, run: RunRecord, request: Request, *, wait: bool = True) -> None:
    """With `wait`, the change is committed when this returns, and Outdated is raised if it is refused."""
    if isinstance(request, events.Clear) and request.with_subdags:
        for child in subdag_runs(db, run, request.keys):
            keys = tuple(task.key for task in runs.tasks_of(db, child))
            submit(db, child, events.Clear(keys, request.user, awaits_parent=True), wait=wait)
    _submit(db, run, request, wait=wait)
    if isinstance(request, events.Mark | events.FailRun):
        _stop_subdags(db, run, request, wait=wait)


def _stop_subdags(db: Database, run: RunRecord, request: events.Mark | events.FailRun, *, wait: bool) -> None:
    """Nothing waits for the subdag of a task that has been marked, so its run ends as that task did."""
    keys = request.keys if isinstance(request, events.Mark) and not request.ends_run else None
    succeeds = isinstance(request, events.Mark) and request.state is TaskState.SUCCESS
    stop = events.Mark((), TaskState.SUCCESS, request.user, ends_run=True) if succeeds else events.FailRun(request.user)
    for child in subdag_runs(db, run, keys):
        if child.owner and not child.state.finished:
            submit(db, child, stop, wait=wait)


def _submit(db: Database, run: RunRecord, request: Request, *, wait: bool) -> None:
    to_stop: list[str] | None = None
    number, deadline, pause = None, time.monotonic() + _TIMEOUT_SECONDS, 0.002
    while True:
        with db.transaction():
            if number and not (stored := ownership.request(db, number)):
                return
            if number and isinstance(stored, events.Refused):
                ownership.remove_requests(db, [number])
                break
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
            raise Pending(run)
        time.sleep(pause := min(pause * 2, 0.25))
    if to_stop is None:
        raise Outdated(run)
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


def _apply(db: Database, run: RunRecord, request: Request) -> list[str] | None:
    """Returns the status files of the tasks that must stop, or None if the request is refused."""
    if isinstance(request, TaskChange) and request.expects is not None:
        # It is compared here, since taking up the run below may itself move tasks on.
        if request.expects != preview(db, run, request).digest:
            return None
        request = replace(request, expects=None)
    topology, stored = Topology(versions.load(db, run.version_id).graph), runs.instances(db, run.id)
    launches = {instance.key: instance.launch for instance in stored}
    machine = restored(topology, run, stored, settings.integer("core", "max_map_length"))
    if run.owner and not run.state.finished:
        leases.revoke(db, run.owner)
    batch, was_over = WriteBatch(db), run.state.finished
    if _has_begun(run, request):
        batch.record(run, machine.apply(events.Begin(), time.time()))
    batch.record(run, step := machine.apply(request, time.time(), other_topology(db, run, request)))
    batch.commit()
    if step.is_refused:
        return None
    has_callback = run.state in machine.graph.callbacks or ownership.owed_callbacks(db, run.id)
    owes_callback = not was_over and run.started_at is not None and has_callback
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
        topology,
        stored,
        started_at=record.started_at,
        ended_as=ended_as,
        reason=record.reason,
        max_map_length=max_map_length,
        runs_teardowns=record.owner is not None,
    )


def subdag_runs(db: Database, run: RunRecord, keys: Iterable[TaskKey] | None) -> list[RunRecord]:
    """Those of these tasks, or of all."""
    tasks = versions.load(db, run.version_id).graph.tasks
    named = {each.task_id for each in (tasks if keys is None else keys)}
    found = (runs.get(db, task.subdag, run.run_id) for task in tasks if task.subdag and task.task_id in named)
    return list(filter(None, found))
