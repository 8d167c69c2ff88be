"""Driving runs to their end in this process, with no scheduler."""

import signal
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turnout.control import backfill_runs, create_run, owners, triggered_runs
from turnout.control.run_request import RunRequest
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.graph import Graph, Role
from turnout.core.records import SCHEDULER, DagFile, RunRecord
from turnout.core.states import RunState
from turnout.core.task_requests import FindDag, KnownDag, RunSubDag, TriggerRun
from turnout.core.timetables import Custom
from turnout.operations.dags import timetables
from turnout.operations.runs.console import Console, Finished
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import AskTimetable
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.observer import Observer
from turnout.scheduler.run_driver import RunDriver, TaskFilter
from turnout.snapshots import pins
from turnout.store import runs, versions
from turnout.store.cluster import leases
from turnout.store.db.database import LeaseLost
from turnout.store.versions import Version


def run(
    workspace: Workspace,
    graph: Graph,
    file: DagFile,
    request: RunRequest,
    console: Console,
    marked: TaskFilter | None = None,
) -> Finished:
    """Given the id of a run whose process was killed, resumes that run with the file, date and conf that it had."""
    db, interval = workspace.db, None
    if isinstance(graph.schedule, Custom):
        work = AskTimetable(dag_id=graph.dag_id, manual_at=create_run.date_of(request).timestamp())
        interval = timetables.evaluate(workspace, graph, file, work).manual
    with ForegroundRuns(workspace, console, console.trouble).serving() as driver:
        with db.transaction():
            record = runs.get(db, graph.dag_id, request.run_id) if request.run_id else None
            if record and driver.claim(record):
                is_begun = record.state is not RunState.QUEUED
                version = versions.load(db, record.version_id) if is_begun else versions.save(db, graph, file)
            else:
                version = versions.save(db, graph, file)
                record = create_run.create(db, version, request, driver.owner, interval)
        driven = driver.take(record, version, marked)
        driver.drive()
    return Finished(record, list(driven.machine.table))


class ForegroundRuns:
    """Owns runs and drives them, as a scheduler would. Ctrl-C stops their tasks, and a second one kills them."""

    def __init__(self, workspace: Workspace, observer: Observer, on_trouble: Callable[[str], object]) -> None:
        self._workspace, self._db = workspace, workspace.db
        api = workspace.api.overriding({FindDag: self._find_dag, TriggerRun: self._trigger, RunSubDag: self._trigger})
        self._context = SchedulerContext(self._db, workspace.dag_processes, api, observer, on_trouble, foreground=True)
        self.engine = Engine(self._context)
        self.owner = self._context.owner
        self._interruptions: list[signal.Signals] = []
        self._triggered: deque[tuple[RunRecord, Version]] = deque()

    @contextmanager
    def serving(self) -> Iterator["ForegroundRuns"]:
        workspace, consumers = self._workspace, self._context.consumers
        try:
            with self._context.serving({self.owner: self.engine.wake}):
                if consumers.task_listeners is None or consumers.link_plugins is None:
                    consumers.note_plugins(workspace.survey_plugins())
                with workspace.loop.catching(self._interrupt):
                    yield self
                consumers.drain()
        except LeaseLost as lost:
            raise UserError(f"{lost} Running tasks go on. To take the run up again, give its --run-id.") from None

    def claim(self, record: RunRecord) -> bool:
        """Takes a run that is unfinished and that nobody is driving. Call it in a transaction."""
        if record.state.finished or not record.owner or owners.is_alive(record.owner):
            return False
        leases.revoke(self._db, record.owner)
        backfill_runs.clear_if_enqueued(self._db, record)
        runs.update(self._db, record, owner=self.owner)
        return True

    def take(self, record: RunRecord, version: Version, marked: TaskFilter | None = None) -> RunDriver:
        """When a run is resumed after its command was killed, so are the runs of its subdags."""
        for task in version.graph.tasks:
            if task.subdag:
                with self._db.transaction():
                    if (child := runs.get(self._db, task.subdag, record.run_id)) and self.claim(child):
                        self._triggered.append((child, versions.load(self._db, child.version_id)))
        return self.engine.take(record, version, marked)

    def drive(self, *, until_one_ends: bool = False) -> list[RunDriver]:
        """Returns the runs that have ended."""
        ended: list[RunDriver] = []
        while self.engine.is_busy and not (until_one_ends and ended):
            if self._triggered:
                self.take(*self._triggered.popleft())
            elif over := self.engine.commit_and_dispatch():
                ended += over
            elif len(self._interruptions) > 1 and self.engine.trouble:
                raise UserError(self.engine.trouble)
            elif not self._triggered and self.engine.is_busy:
                self._workspace.loop.wait()
        return ended

    @property
    def was_interrupted(self) -> bool:
        return bool(self._interruptions)

    def _interrupt(self, which: signal.Signals) -> None:
        if not self._interruptions:
            tasks = (task for run in self.engine.runs.values() for task in run.version.graph.tasks)
            then = ", and then running the teardowns" if any(task.role is Role.TEARDOWN for task in tasks) else ""
            self._context.on_trouble(f"Stopping the tasks{then}. Press Ctrl-C again to kill them.")
        else:
            self.engine.deadlines.abandon()
        for run in self.engine.runs.values():
            if self._interruptions:
                run.abandon()
            run.apply_after_results(
                events.Stop(reasons.Interrupted(which.name), runs_teardowns=not self._interruptions)
            )
        self._interruptions.append(which)

    def _find_dag(self, request: FindDag) -> object:
        version = self._version_to_run_here(request.dag_id)
        return KnownDag(version.graph, paused=False) if version else self._workspace.api.handle(request)

    def _trigger(self, request: TriggerRun | RunSubDag) -> object:
        if not (version := self._version_to_run_here(request.dag_id)):
            return self._workspace.api.handle(request)
        with self._db.transaction():
            triggered = triggered_runs.start(self._db, version, request)
            record = runs.get(self._db, request.dag_id, triggered.run_id)
            if record and record.state is RunState.QUEUED and record.owner == SCHEDULER:
                runs.update(self._db, record, owner=self.owner)
                self._triggered.append((record, version))
        return triggered

    def _version_to_run_here(self, dag_id: str) -> Version | None:
        """A run that a task triggers is driven here too, unless it is of the DAGs folder and a scheduler is running."""
        return self._in_same_file(dag_id) or (None if owners.is_alive(SCHEDULER) else _in_folder(dag_id))

    def _in_same_file(self, dag_id: str) -> Version | None:
        """A DAG that is in the same file as one that is running here."""
        for file in {run.version.file for run in self.engine.runs.values()}:
            process = self._workspace.dag_processes.get(file)
            for graph in process.loaded.graphs if process.loaded else ():
                if graph.dag_id == dag_id:
                    with self._db.transaction():
                        return versions.save(self._db, graph, file)
        return None


def _in_folder(dag_id: str) -> Version | None:
    from turnout.operations.dags import lookup

    # With a loop of its own, since this is called from a callback of the runs' loop.
    with Workspace() as workspace:
        try:
            graph, file, error = lookup.find_definition(workspace, dag_id, None)
            file = file if error else pins.pin(file)
            with workspace.db.transaction():
                return versions.save(workspace.db, graph, file)
        except UserError:
            return None
