"""Handing stored runs to the engine: those whose scheduler has died, and queued ones once their DAGs have room."""

import math
import signal
import time
from collections.abc import Iterable
from functools import partial

from turnout import dag_folder
from turnout.control import backfill_runs, owners
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.graph import Timing
from turnout.core.reasons import Hold
from turnout.core.records import SCHEDULER, Owner, RunRecord
from turnout.core.states import RunState
from turnout.core.timetables import Custom
from turnout.parsing import timetables
from turnout.parsing.refresher import is_stored_here
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Timer
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import AskTimetable, Planned
from turnout.scheduler.engine import Engine
from turnout.snapshots import pins
from turnout.store import backfills, dags, ownership, runs, versions
from turnout.store.cluster import leases
from turnout.store.db.database import DatabaseUnavailable, Rejected
from turnout.store.ownership import RunQueue
from turnout.store.versions import Version

_GIVE_WAY_SECONDS = 0.5
_RETRY_SECONDS = 2.0


class RunStarter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._db = engine.context.db
        # Queues with a run that can begin once its file is imported.
        self._starting: dict[RunQueue, DagProcess] = {}
        self._to_consider: set[RunQueue] = set()
        self._gives_way_until: dict[RunQueue, float] = {}
        self._not_before: dict[RunQueue, Timer] = {}
        # What last kept the runs of each queue from beginning, and when.
        self._holds: dict[RunQueue, tuple[float, Hold]] = {}
        # The same for each of our runs that is not yet in the engine.
        self._held_by: dict[int, Hold] = {}
        # Our runs that are not yet in the engine, with their versions and any error. None until a timetable answers.
        self._taken: dict[int, tuple[RunRecord, Version, str | None] | None] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._starting or self._taken or self._to_consider)

    def recover(self) -> None:
        """Takes over the runs of dead schedulers. That of a dead `turnout run` is left for the same command."""
        db, owner = self._db, self._context.owner
        dead = self._dead_schedulers()
        if not dead and not ownership.begun_and_unheld(db):
            return
        with db.transaction():
            for name in dead:
                leases.inherit(db, name, owner)
                ownership.hand_over(db, name, SCHEDULER)
            found = [record for record in ownership.begun_and_unheld(db) if record.id not in self._engine.runs]
            for record in found:
                runs.update(db, record, owner=owner)
            taken = {record.id: (record, versions.load(db, record.version_id), None) for record in found}
        self._taken |= taken

    def _dead_schedulers(self) -> set[str]:
        membership = self._context.membership
        names = {name for name in ownership.owners(self._db) if Owner.parse(name).is_scheduler and name != SCHEDULER}
        if not membership:
            return {name for name in names if not owners.is_alive(name)}
        return (membership.dead_schedulers() | names) - {self._context.owner, *membership.others}

    def sweep_status_files(self) -> None:
        """Stops the tasks, and removes the status files, that a crash has left of runs that are over or deleted."""

        def is_over(run: int) -> bool:
            record = runs.by_id(self._db, run)
            return not record or not record.owner

        def kill(path: str) -> None:
            status_file.send_signal(path, signal.SIGKILL)
            status_file.remove(path)

        local = self._context.local
        for path in local.status_files.of_runs(is_over):
            if status_file.send_signal(path, signal.SIGTERM):
                self._context.loop.call_later(local.limits.cleanup, partial(kill, path))
            else:
                status_file.remove(path)

    def consider(self, queues: Iterable[RunQueue] | None = None) -> None:
        self._to_consider.update(ownership.waiting_queues(self._db) if queues is None else queues)

    def advance(self) -> None:
        for queue in list(self._to_consider):
            if queue not in self._starting and (first := self._beginnable(queue)[:1]) and not self._gives_way(queue):
                self._import_for(queue, first[0])
            if self._gives_way_until.get(queue, math.inf) <= time.monotonic():
                del self._gives_way_until[queue]
            self._to_consider.discard(queue)
        for queue, dag_process in list(self._starting.items()):
            if dag_process.loaded:
                self._claim(queue, dag_process)
                del self._starting[queue]
        for key, taken in list(self._taken.items()):
            if taken:
                record, version, error = taken
                run = self._engine.take(record, version, held_by=self._held_by.pop(key, None))
                del self._taken[key]
                if error:
                    run.apply(events.Stop(reasons.Unloadable(error), runs_teardowns=False))

    def _import_for(self, queue: RunQueue, record: RunRecord) -> None:
        file = versions.file_of(self._db, self._version_id(record))
        source = self._context.dag_processes.source_of(file)
        try:
            # The file may have been saved since its source was last scanned. But our commit may be an older one.
            now = dag_folder.read(file.path, file.root) if is_stored_here(self._db, source) else None
        except UserError:
            now = None
        try:
            file = pins.pin(now, partial(dags.files_read, self._db)) if now else file
        except DatabaseUnavailable:
            raise
        except UserError as error:
            self._context.on_trouble(f"{error} The runs of {queue.dag_id} wait for that.")
            return self._consider_at(time.time() + _RETRY_SECONDS, queue)
        self._starting[queue] = self._context.dag_processes.get(file, fresh=True)
        return None

    def _gives_way(self, queue: RunQueue) -> bool:
        """Whether to leave the queue to a scheduler with fewer runs. Only briefly, in case that one is stuck."""
        membership = self._context.membership
        has_less_busy = membership is not None and any(
            other.runs < len(self._engine.runs) for other in membership.others.values()
        )
        now = time.monotonic()
        if has_less_busy and queue not in self._gives_way_until:
            self._gives_way_until[queue] = now + _GIVE_WAY_SECONDS
            owners.wake(SCHEDULER)
            self._context.loop.call_later(_GIVE_WAY_SECONDS, partial(self.consider, [queue]))
        return has_less_busy and now < self._gives_way_until[queue]

    def _beginnable(self, queue: RunQueue) -> list[RunRecord]:
        db, dag = self._db, dags.get(self._db, queue.dag_id)
        backfill = backfills.get(db, queue.backfill_id) if queue.backfill_id else None
        if (dag and dag.is_paused) or (backfill and backfill.is_paused):
            self._holds[queue] = time.time(), Hold("paused")
            return []
        if (room := ownership.room_in(db, queue)) <= 0:
            self._holds[queue] = time.time(), Hold("max_active_runs")
            return []
        # First, so that a run which falls due between the two queries is not missed by both.
        if due := ownership.next_due(db, queue):
            self._consider_at(due, queue)
        waiting = ownership.waiting(db, queue, room, backwards=bool(backfill and backfill.backwards))
        # A run that is cleared the moment it ends may still be in the engine, for its callback.
        return [record for record in waiting if record.id not in self._engine.runs]

    def _consider_at(self, due: float, queue: RunQueue) -> None:
        if timer := self._not_before.pop(queue, None):
            timer.cancel()
        self._not_before[queue] = self._context.loop.call_at(due, partial(self.consider, [queue]))

    def _version_id(self, record: RunRecord) -> int:
        dag = dags.get(self._db, record.dag_id)
        return dag.version_id if dag else record.version_id

    def _claim(self, queue: RunQueue, dag_process: DagProcess) -> None:
        dag_process.has_served = True
        with self._db.transaction():
            if not (claimed := self._beginnable(queue)):
                return
            version, error = self._version(claimed[0], dag_process)
            for record in claimed:
                backfill_runs.clear_if_enqueued(self._db, record)
                runs.update(self._db, record, owner=self._context.owner)
            pinned = {each.id: versions.load(self._db, each.version_id) for each in claimed if each.keeps_version}
        for record in claimed:
            if record.id in pinned:
                self._taken[record.id] = record, pinned[record.id], None
                continue
            self._taken[record.id] = record, version, error
            is_new = isinstance(record.reason, reasons.Triggered)
            if isinstance(version.graph.schedule, Custom) and _is_queued_by_hand(record) and is_new and not error:
                self._ask_interval(record, version)
        self._note_holds(queue, claimed)

    def _note_holds(self, queue: RunQueue, claimed: list[RunRecord]) -> None:
        if noted := self._holds.pop(queue, None):
            self._held_by |= {record.id: noted[1] for record in claimed if record.queued_at < noted[0]}
        if ownership.waiting(self._db, queue, 1):
            self._holds[queue] = time.time(), Hold("max_active_runs")

    def _version(self, record: RunRecord, dag_process: DagProcess) -> tuple[Version, str | None]:
        """The run gets the graph that this import gave, which a Variable or a sibling module may have changed."""
        assert dag_process.loaded is not None
        file, placement = dag_process.file, dag_process.placed.placement
        if placement and placement.is_copy:
            # The file is gone, or a deploy came just now. A graph from a copy would name that copy's paths.
            return versions.load(self._db, self._version_id(record)), None
        if graph := next((graph for graph in dag_process.loaded.graphs if graph.dag_id == record.dag_id), None):
            try:
                with self._db.savepoint():
                    version = versions.save(self._db, graph, file)
                    if version.id != self._version_id(record):
                        dags.move_to_snapshot(self._db, record.dag_id, file.snapshot)
                    return version, None
            except Rejected as rejection:
                return versions.load(self._db, self._version_id(record)), f"Its DAG cannot be stored. {rejection}"
        last_good = versions.load(self._db, self._version_id(record))
        # After an import error, each try imports the file itself, so a retry succeeds if the cause has passed.
        if dag_process.loaded.error or file.text != last_good.file.text:
            return last_good, None
        return (
            last_good,
            dag_process.loaded.refused or f"{file.path} no longer defines the DAG {record.dag_id}.",
        )

    def _ask_interval(self, record: RunRecord, version: Version) -> None:
        def answered(planned: Planned) -> None:
            if planned.manual:
                record.interval_start, record.interval_end = planned.manual
            self._taken[record.id] = record, version, planned.error

        self._taken[record.id] = None
        work = AskTimetable(dag_id=record.dag_id, manual_at=record.logical_date)
        timetables.ask(self._context.dag_processes, Timing.of(version.graph), lambda: version.file, work, answered)


def _is_queued_by_hand(record: RunRecord) -> bool:
    return record.state is RunState.QUEUED and record.run_type == "manual"
