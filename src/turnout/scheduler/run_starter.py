"""Taking stored runs into the engine: those whose scheduler has died, and queued ones as their DAGs have room."""

import math
import signal
import time
from collections.abc import Iterable
from functools import partial

from turnout import dag_folder
from turnout.control import owners
from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.core.graph import Timing
from turnout.core.records import SCHEDULER, DagFile, RunRecord
from turnout.core.states import RunState
from turnout.core.timetables import Custom
from turnout.parsing import timetables
from turnout.processes.dag_processes import DagProcess
from turnout.processes.loop import Timer
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import AskTimetable, Planned
from turnout.scheduler.engine import Engine
from turnout.store import backfills, dags, ownership, runs, versions
from turnout.store.cluster import leases
from turnout.store.ownership import RunQueue
from turnout.store.versions import Version

_GIVE_WAY_SECONDS = 0.5


class RunStarter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._services = engine.services
        self._db = engine.services.db
        # Lines with a run that can begin once its file is imported. The host is None while there is no room for one.
        self._starting: dict[RunQueue, tuple[DagFile, DagProcess | None]] = {}
        self._to_consider: set[RunQueue] = set()
        self._gives_way_until: dict[RunQueue, float] = {}
        self._not_before: dict[RunQueue, Timer] = {}
        # Runs that are ours, and not yet in the engine. None: it waits for its timetable.
        self._taken: dict[int, tuple[RunRecord, Version, str | None] | None] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._starting or self._taken or self._to_consider)

    def recover(self) -> None:
        """Takes up what dead schedulers have left. The run of a dead `turnout run` waits for that command."""
        db, owner = self._db, self._services.owner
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
        cluster = self._services.cluster
        names = {name for name in ownership.owners(self._db) if name.startswith(f"{SCHEDULER}-")}
        if not cluster:
            return {name for name in names if not owners.is_alive(name)}
        return (cluster.dead_schedulers() | names) - {self._services.owner, *cluster.others}

    def sweep_receipts(self) -> None:
        """Those that a crash has left behind, of runs that are over or deleted."""

        def is_over(run: int) -> bool:
            record = runs.by_id(self._db, run)
            return not record or not record.owner

        for receipt in self._services.receipts.of_runs(is_over):
            status_file.send_signal(receipt, signal.SIGTERM)
            status_file.remove(receipt)

    def look(self, lines: Iterable[RunQueue] | None = None) -> None:
        self._to_consider.update(ownership.waiting_queues(self._db) if lines is None else lines)

    def advance(self) -> None:
        for line in list(self._to_consider):
            if line not in self._starting and (first := self._beginnable(line)[:1]) and not self._gives_way(line):
                self._starting[line] = _as_it_is_now(versions.file_of(self._db, self._version_id(first[0]))), None
            if self._gives_way_until.get(line, math.inf) <= time.monotonic():
                del self._gives_way_until[line]
            self._to_consider.discard(line)
        for line, (file, host) in list(self._starting.items()):
            host = host or self._services.dag_processes.get(file, fresh=True)
            self._starting[line] = file, host
            if host and host.loaded:
                self._claim(line, host)
                del self._starting[line]
        for key, taken in list(self._taken.items()):
            if taken:
                record, version, error = taken
                run = self._engine.take(record, version)
                del self._taken[key]
                if error:
                    run.apply(events.Stop(reasons.Unloadable(error)))

    def _gives_way(self, line: RunQueue) -> bool:
        """To a scheduler with fewer runs, but only briefly, in case that one is stuck."""
        cluster = self._services.cluster
        has_idler = cluster is not None and any(
            other.runs < len(self._engine.runs) for other in cluster.others.values()
        )
        now = time.monotonic()
        if has_idler and line not in self._gives_way_until:
            self._gives_way_until[line] = now + _GIVE_WAY_SECONDS
            owners.wake(SCHEDULER)
            self._services.loop.call_later(_GIVE_WAY_SECONDS, partial(self.look, [line]))
        return has_idler and now < self._gives_way_until[line]

    def _beginnable(self, line: RunQueue) -> list[RunRecord]:
        db, dag = self._db, dags.get(self._db, line.dag_id)
        backfill = backfills.get(db, line.backfill_id) if line.backfill_id else None
        if (dag and dag.is_paused) or (backfill and backfill.is_paused):
            return []
        limit = backfill.max_active_runs if backfill else (dag.timing if dag else Timing()).max_active_runs
        if (room := limit - ownership.count_unfinished(db, line, held=True)) <= 0:
            return []
        waiting = ownership.waiting(db, line, room, backwards=bool(backfill and backfill.backwards))
        if later := [record.run_after for record in waiting if record.run_after > time.time() and _is_by_hand(record)]:
            self._look_at(min(later), line)
        # A run that is cleared the moment it ends may still be in the engine, for its callback.
        return [record for record in waiting if record.id not in self._engine.runs and record.run_after not in later]

    def _look_at(self, due: float, line: RunQueue) -> None:
        if timer := self._not_before.pop(line, None):
            timer.cancel()
        self._not_before[line] = self._services.loop.call_at(due, partial(self.look, [line]))

    def _version_id(self, record: RunRecord) -> int:
        dag = dags.get(self._db, record.dag_id)
        return dag.version_id if dag else record.version_id

    def _claim(self, line: RunQueue, host: DagProcess) -> None:
        host.has_served = True
        with self._db.transaction():
            if not (claimed := self._beginnable(line)):
                return
            version, error = self._version(claimed[0], host)
            for record in claimed:
                runs.update(self._db, record, owner=self._services.owner)
        for record in claimed:
            self._taken[record.id] = record, version, error
            is_new = isinstance(record.reason, reasons.Triggered)
            if isinstance(version.graph.schedule, Custom) and _is_by_hand(record) and is_new and not error:
                self._ask_interval(record, version)

    def _version(self, record: RunRecord, host: DagProcess) -> tuple[Version, str | None]:
        """The run gets the graph that this import gave, which a Variable or a sibling module may have changed."""
        assert host.loaded is not None
        if graph := next((graph for graph in host.loaded.graphs if graph.dag_id == record.dag_id), None):
            return versions.save(self._db, graph, host.file), None
        last_good = versions.load(self._db, self._version_id(record))
        # After an error each try imports for itself, and so follows its retries: the cause may pass.
        if host.loaded.error or host.file != last_good.file:
            return last_good, None
        return last_good, host.loaded.refused or f"{host.file.path} no longer defines the DAG {record.dag_id}."

    def _ask_interval(self, record: RunRecord, version: Version) -> None:
        def answered(planned: Planned) -> None:
            if planned.manual:
                record.interval_start, record.interval_end = planned.manual
            self._taken[record.id] = record, version, planned.error

        self._taken[record.id] = None
        work = AskTimetable(dag_id=record.dag_id, manual_at=record.logical_date)
        timetables.ask(self._services.dag_processes, Timing.of(version.graph), lambda: version.file, work, answered)


def _is_by_hand(record: RunRecord) -> bool:
    return record.state is RunState.QUEUED and record.run_type == "manual"


def _as_it_is_now(file: DagFile) -> DagFile:
    """The folder may not have been looked at since the file was saved."""
    try:
        return dag_folder.read(file.path, file.root)
    except UserError:
        return file
