"""The worker's loop: its lease, its DAG processes, and the assignments that Celery brings."""

import contextlib
import logging
import os
import signal
import time
from collections import deque
from functools import lru_cache, partial
from pathlib import Path

from turnout import dag_sources, settings
from turnout.control import owners
from turnout.core import reasons
from turnout.core.errors import UserError, listing
from turnout.core.graph import Graph
from turnout.core.lease_info import WorkerInfo
from turnout.core.records import DEFAULT_SOURCE, DagFile
from turnout.core.topology import Topology
from turnout.executors.logs.shipping import LogShipper
from turnout.executors.remote import payloads
from turnout.processes.adopted import clock
from turnout.processes.dag_process import DagProcess
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.import_queue import SLOW_SECONDS
from turnout.processes.loop import Loop, Timer
from turnout.processes.supervisor import TimeLimits
from turnout.store import snapshots, versions
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.db.listener import Listener
from turnout.task_api.detached import DetachedTry
from turnout.task_api.handlers import TaskApi
from turnout.task_api.xcom_cache import XComCache
from turnout.worker.attempt import WorkerAttempt, WorkerContext
from turnout.worker.consumer import Consumer
from turnout.worker.lease_watchdog import LeaseWatchdog

log = logging.getLogger("turnout.worker")

_HEARTBEATS_PER_LEASE = 10
# In this last fraction of the lease, the watchdog kills the tasks before anyone may start them again.
_MARGIN = 0.1
# Schedulers hear of a claim only after this long. A task that has ended by then costs them one commit, and not two.
_ANNOUNCE_AFTER_SECONDS = 0.2
_RUNS_CACHED = 64


class Worker:
    def __init__(self, db: Database, api: TaskApi, info: WorkerInfo) -> None:
        self._db, self._api, self._info, self._id = db, api, info, owners.new_name("worker")
        self._loop = loop = Loop()
        self._dag_processes = DagProcessPool(
            loop, dag_sources.configured(), api.handle, partial(snapshots.make_copy, db)
        )
        self._shipper = LogShipper(db, loop, self._id, log.error)
        # The ids that Celery has brought, and that are not yet claimed.
        self._offers: deque[str] = deque()
        self._consumer = Consumer(
            info, lambda each: loop.post(partial(self._offers.append, each)), lambda: loop.post(self._give_up)
        )
        self._watchdog = LeaseWatchdog(folder := str(settings.made_home() / "workers" / self._id))
        limits = TimeLimits.from_settings()
        self._context = WorkerContext(
            self._id,
            db,
            loop,
            self._shipper,
            limits,
            folder,
            self._log_trouble,
            self._free_slot,
            self._forget,
            self._check_lease,
        )
        self._seconds = settings.number("turnout", "worker_lease")
        self._deadline = 0.0
        self._listener: Listener | None = None
        self._attempts: dict[str, WorkerAttempt] = {}
        self._slots, self._in_slots = info.slots, set[str]()
        self._announcement: Timer | None = None
        self._is_stopping = self._has_failed = self._has_trouble = False
        self._version = lru_cache(_RUNS_CACHED)(self._load_version)
        self._xcom_cache = lru_cache(_RUNS_CACHED)(self._new_xcom_cache)

    def serve(self) -> None:
        """Until a signal, and then until its tasks have ended. A second signal stops them."""
        closing, info = contextlib.closing, self._info
        with (
            closing(self._loop),
            closing(self._shipper),
            closing(self._dag_processes),
            closing(self._watchdog),
            self._loop.catching(self._stop),
        ):
            self._heartbeat()
            self._dag_processes.keep_libraries(log.error)
            self._consumer.start()
            log.info(
                "The worker %s is taking up to %d tasks from: %s", info.hostname, info.slots, ", ".join(info.queues)
            )
            while not self._is_stopping or self._attempts:
                self._loop.wait()
                self._turn()
            self._stop_listening()
        with contextlib.suppress(DatabaseUnavailable):
            leases.remove(self._db, self._id)
        if self._has_failed:
            raise UserError("Celery's consumer has stopped, for the reason given above.")
        log.info("The worker has stopped.")

    def _turn(self) -> None:
        if self._kill_all_if_expired():
            return
        try:
            while self._offers and len(self._in_slots) < self._slots and not self._is_stopping:
                self._claim(self._offers[0])
                self._offers.popleft()
        except DatabaseUnavailable as error:
            self._log_trouble(error)
        for assignment_id in [key for key, each in self._attempts.items() if each.supervisor.awaits_start]:
            try:
                self._start_if_imported(assignment_id)
            except DatabaseUnavailable as error:
                self._log_trouble(error)

    def _start_if_imported(self, assignment_id: str) -> None:
        payload = (attempt := self._attempts[assignment_id]).payload
        file, topology = self._version(payload.run.version_id, payload.dags_folder)
        if not (dag_process := self._dag_processes.get(file)).loaded:
            if dag_process.asked_at > time.monotonic() - SLOW_SECONDS or dag_process.is_computing:
                self._loop.wake_in(SLOW_SECONDS / 4)
            else:
                # The import may be hanging, and other DAGs' tasks must not wait for it.
                self._free_slot(assignment_id)
            return
        if assignment_id not in self._in_slots:
            if len(self._in_slots) >= self._slots:
                return
            self._in_slots.add(assignment_id)
            self._consumer.release(-1)
        self._dag_processes.retire_if_failed(dag_process)
        _compare_policies(dag_process, topology.graph)
        attempt.start(dag_process, topology.tasks[payload.instance.task_id].timeout)

    def _free_slot(self, assignment_id: str) -> None:
        if assignment_id in self._in_slots:
            self._in_slots.remove(assignment_id)
            self._consumer.release()
            self._loop.wake_in(0)

    def _check_lease(self) -> reasons.Lost | None:
        return None if clock() < self._deadline else reasons.Lost(self._info.hostname)

    def _kill_all_if_expired(self) -> bool:
        """The watchdog kills the running tasks too. This also fails those that have not begun."""
        if failure := self._check_lease():
            for attempt in list(self._attempts.values()):
                attempt.supervisor.kill(failure)
        return failure is not None

    def _claim(self, assignment_id: str) -> None:
        is_new = assignment_id not in self._attempts
        encoded = is_new and assignments.claim(self._db, assignment_id, self._id, self._info.hostname, time.time())
        if not encoded:
            return self._consumer.release()
        payload = payloads.decode_payload(encoded)
        cache = self._xcom_cache(payload.cache_epoch, payload.run.id, payload.run.version_id, payload.dags_folder)
        api = DetachedTry(self._api, self._db, cache, payload.instance)
        self._attempts[assignment_id] = WorkerAttempt(self._context, assignment_id, payload, api)
        self._in_slots.add(assignment_id)
        self._announcement = self._announcement or self._loop.call_later(_ANNOUNCE_AFTER_SECONDS, self._announce)
        return None

    def _forget(self, assignment_id: str) -> None:
        del self._attempts[assignment_id]
        self._free_slot(assignment_id)
        self._loop.wake_in(0)

    def _load_version(self, version_id: int, their_folder: str) -> tuple[DagFile, Topology]:
        def here(path: str) -> str:
            if not Path(path).is_relative_to(their_folder):
                return path
            return str(dag_sources.default().root / os.path.relpath(path, their_folder))

        _, graph, file = versions.load(self._db, version_id)
        if file.source != DEFAULT_SOURCE and not dag_sources.named(file.source, self._dag_processes.sources):
            cure = "Give this worker the scheduler's sources."
            log.warning(
                "%s runs in the default interpreter, since there is no source %s here. %s",
                graph.dag_id,
                file.source,
                cure,
            )
        if not file.snapshot:
            file = DagFile(here(file.path), file.text, here(file.root), file.source)
        return file, Topology(graph)

    def _new_xcom_cache(self, epoch: str, run: int, version_id: int, their_folder: str) -> XComCache:
        file, topology = self._version(version_id, their_folder)
        with contextlib.suppress(DatabaseUnavailable):
            # As in the scheduler, a new run does not get an import that is out of date.
            self._dag_processes.get(file, fresh=True)
        return XComCache(self._db, run, topology)

    def _announce(self) -> None:
        self._announcement = None
        with contextlib.suppress(DatabaseUnavailable):
            if self._attempts:
                assignments.announce(self._db, self._id)

    def _heartbeat(self) -> None:
        self._loop.call_later(self._seconds / _HEARTBEATS_PER_LEASE, self._heartbeat)
        began = clock()
        try:
            leases.take(self._db, self._id, self._info, self._seconds)
            # If the last lease ran out meanwhile, the tasks that were claimed under it are lost all the same.
            self._kill_all_if_expired()
            self._deadline = began + self._seconds * (1 - _MARGIN)
            self._watchdog.allow_until(self._deadline)
            if not self._listener:
                self._listener = Listener([self._id])
                self._loop.watch(self._listener.descriptor, self._on_notification)
            self._listener.keep_alive()
            self._stop_unwanted()
        except DatabaseUnavailable as error:
            # After a failover, it could be left listening to the wrong server.
            self._stop_listening()
            return self._log_trouble(error)
        if self._has_trouble:
            log.info("The database is back.")
            self._has_trouble = False
        return None

    def _log_trouble(self, error: DatabaseUnavailable) -> None:
        if not self._has_trouble:
            log.error("%s Tasks go on for as long as the lease lasts, and their results are kept.", error)
        self._has_trouble = True

    def _on_notification(self) -> None:
        assert self._listener is not None
        try:
            if self._listener.called():
                self._stop_unwanted()
        except DatabaseUnavailable as error:
            self._log_trouble(error)
            self._stop_listening()

    def _stop_listening(self) -> None:
        if self._listener:
            self._loop.unwatch(self._listener.descriptor)
            self._listener.close()
            self._listener = None

    def _stop_unwanted(self) -> None:
        for assignment_id in assignments.unwanted(self._db, self._id, self._attempts) if self._attempts else ():
            self._stop_attempt(self._attempts[assignment_id])

    def _stop_attempt(self, attempt: WorkerAttempt) -> None:
        if attempt.supervisor.awaits_start:
            attempt.supervisor.kill(reasons.Lost(self._info.hostname))
        attempt.supervisor.stop()

    def _stop(self, which: signal.Signals | None = None) -> None:
        if self._is_stopping:
            for attempt in list(self._attempts.values()):
                self._stop_attempt(attempt)
        elif self._attempts:
            log.info("Waiting for %d running task(s). A second signal stops them.", len(self._attempts))
        self._is_stopping = True
        self._info = WorkerInfo(self._info.hostname, (), 0)
        self._consumer.stop_taking()

    def _give_up(self) -> None:
        self._has_failed = True
        if not self._is_stopping:
            self._stop()


def _compare_policies(dag_process: DagProcess, graph: Graph) -> None:
    for own in dag_process.loaded.graphs[:1] if graph.policies and dag_process.loaded else ():
        if lacking := listing([name for name in graph.policies if name not in own.policies], most=6):
            cure = "Give this worker the same airflow_local_settings and packages."
            log.warning("A task of %s runs without the scheduler's %s. %s", graph.dag_id, lacking, cure)
