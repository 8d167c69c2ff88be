"""The worker's loop: its lease, its hosts, and the tickets that Celery brings."""

import contextlib
import logging
import os
import signal
import time
from collections import deque
from functools import lru_cache, partial
from pathlib import Path

from turnout import settings
from turnout.control import owners
from turnout.core import reasons
from turnout.core.errors import UserError, listing
from turnout.core.graph import Graph
from turnout.core.lease_info import WorkerInfo
from turnout.core.records import DagFile
from turnout.core.topology import Topology
from turnout.executors.remote import assignment
from turnout.executors.remote.log_shipping import LogShipper
from turnout.operations.workspace import Workspace
from turnout.processes.dag_processes import DagProcess
from turnout.processes.loop import Timer
from turnout.store import versions
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import DatabaseUnavailable
from turnout.store.db.listener import Listener
from turnout.task_api.xcom_cache import XComCache
from turnout.worker import lease_watchdog
from turnout.worker.attempt import WorkerAttempt
from turnout.worker.consumer import Consumer

log = logging.getLogger("turnout.worker")

_BEATS_PER_LEASE = 10
# Of the lease, for the warden to kill the tasks in before anyone may start them again.
_MARGIN = 0.1
# A task that is over by then costs its scheduler one commit, and not two.
_ANNOUNCE_AFTER_SECONDS = 0.2
_RUNS_REMEMBERED = 64


class Worker:
    def __init__(self, workspace: Workspace, standing: WorkerInfo) -> None:
        self.db, self.loop, self.dag_processes = workspace.db, workspace.loop, workspace.dag_processes
        self.id, self.hostname, self._standing = owners.new_name("worker"), standing.hostname, standing
        self.shipper = LogShipper(self.db, self.loop, log.error)
        self._consumer = Consumer(
            standing.hostname,
            standing.queues,
            standing.slots,
            on_ticket=lambda ticket_id: self.loop.post(partial(self._offers.append, ticket_id)),
            on_exit=lambda: self.loop.post(self._give_up),
        )
        self.warden = lease_watchdog.LeaseWatchdog(str(settings.made_home() / "workers" / self.id))
        self._seconds = settings.number("turnout", "worker_lease")
        self._deadline = 0.0
        self._listener: Listener | None = None
        self._offers: deque[str] = deque()
        self._tries: dict[str, WorkerAttempt] = {}
        self._announcement: Timer | None = None
        self._trouble: str | None = None
        self._is_stopping = self._has_failed = False
        self._version = lru_cache(_RUNS_REMEMBERED)(self._load_version)
        self._outputs = lru_cache(_RUNS_REMEMBERED)(self._begin_era)

    def serve(self) -> None:
        """Until a signal, and then until its tasks have ended. A second signal stops them."""
        with contextlib.closing(self.warden), self.loop.catching(self._stop):
            self._beat()
            self._consumer.start()
            queues, slots = ", ".join(self._standing.queues), self._standing.slots
            log.info("The worker %s is taking up to %d tasks from: %s", self.hostname, slots, queues)
            while not self._is_stopping or self._tries or self.shipper.uploading:
                self.loop.wait()
                self._turn()
        with contextlib.suppress(DatabaseUnavailable):
            leases.remove(self.db, self.id)
        self._stop_listening()
        if self._has_failed:
            raise UserError("Celery's consumer has stopped, for the reason given above.")
        log.info("The worker has stopped.")

    def note(self, trouble: UserError) -> None:
        if not self._trouble:
            log.error("%s Tasks go on for as long as the lease lasts, and their results are kept.", trouble)
        self._trouble = str(trouble)

    def forget(self, ticket_id: str) -> None:
        del self._tries[ticket_id]
        self._consumer.release()
        self.loop.wake_in(0)

    def check_lease(self) -> bool:
        """Past the deadline, the warden kills every task. One that has not begun must not begin either."""
        if lease_watchdog.clock() < self._deadline:
            return True
        for each in list(self._tries.values()):
            each.write_off(reasons.Lost(self.hostname))
        return False

    def _turn(self) -> None:
        if not self.check_lease():
            return
        try:
            while self._offers and len(self._tries) < self._standing.slots and not self._is_stopping:
                self._ask_for(self._offers[0])
                self._offers.popleft()
        except DatabaseUnavailable as trouble:
            self.note(trouble)
        for each in [each for each in self._tries.values() if each.awaits_host]:
            file, topology = self._version(each.order.run.version_id, each.order.dags_folder)
            if host := self.dag_processes.loaded(file):
                _compare_policies(host, topology.graph)
                each.start(host, topology.tasks[each.order.instance.task_id].timeout)

    def _ask_for(self, ticket_id: str) -> None:
        granted = ticket_id not in self._tries and assignments.claim(
            self.db, ticket_id, self.id, self.hostname, time.time()
        )
        if not granted:
            return self._consumer.release()
        order = assignment.decode_payload(granted)
        outputs = self._outputs(order.era, order.run.id, order.run.version_id, order.dags_folder)
        self._tries[ticket_id] = WorkerAttempt(self, ticket_id, order, outputs)
        self._announcement = self._announcement or self.loop.call_later(_ANNOUNCE_AFTER_SECONDS, self._announce)
        return None

    def _load_version(self, version_id: int, their_folder: str) -> tuple[DagFile, Topology]:
        def here(path: str) -> str:
            if not Path(path).is_relative_to(their_folder):
                return path
            return str(settings.path("core", "dags_folder") / os.path.relpath(path, their_folder))

        _, graph, file = versions.load(self.db, version_id)
        return DagFile(here(file.path), file.text, here(file.root)), Topology(graph)

    def _begin_era(self, era: str, run: int, version_id: int, their_folder: str) -> XComCache:
        file, topology = self._version(version_id, their_folder)
        # As in the scheduler, a new run does not get an import that is out of date.
        self.dag_processes.get(file, fresh=True)
        return XComCache(self.db, run, topology)

    def _announce(self) -> None:
        self._announcement = None
        with contextlib.suppress(DatabaseUnavailable):
            if self._tries:
                assignments.announce(self.db, self.id)

    def _beat(self) -> None:
        self.loop.call_later(self._seconds / _BEATS_PER_LEASE, self._beat)
        began = lease_watchdog.clock()
        try:
            leases.take(self.db, self.id, self._standing, self._seconds)
            # The lease that this one follows may have run out meanwhile.
            self.check_lease()
            self._deadline = began + self._seconds * (1 - _MARGIN)
            self.warden.allow_until(self._deadline)
            if not self._listener:
                self._listener = Listener([self.id])
                self.loop.watch(self._listener.descriptor, self._hear)
            self._stop_unwanted()
        except DatabaseUnavailable as trouble:
            return self.note(trouble)
        if self._trouble:
            log.info("The database is back.")
            self._trouble = None
        return None

    def _hear(self) -> None:
        assert self._listener is not None
        try:
            if self._listener.called():
                self._stop_unwanted()
        except DatabaseUnavailable as trouble:
            self.note(trouble)
            self._stop_listening()

    def _stop_listening(self) -> None:
        if self._listener:
            self.loop.unwatch(self._listener.descriptor)
            self._listener.close()
            self._listener = None

    def _stop_unwanted(self) -> None:
        for ticket_id in assignments.unwanted(self.db, self.id, self._tries) if self._tries else ():
            self._tries[ticket_id].stop()

    def _stop(self, which: signal.Signals | None = None) -> None:
        if self._is_stopping:
            for each in list(self._tries.values()):
                each.stop()
        elif self._tries:
            log.info("Waiting for %d running task(s). A second signal stops them.", len(self._tries))
        self._is_stopping = True
        self._standing = WorkerInfo(self.hostname, (), 0)
        self._consumer.stop_taking()

    def _give_up(self) -> None:
        self._has_failed = True
        if not self._is_stopping:
            self._stop()


def _compare_policies(host: DagProcess, graph: Graph) -> None:
    for own in host.loaded.graphs[:1] if graph.policies and host.loaded else ():
        if lacking := listing([name for name in graph.policies if name not in own.policies], most=6):
            cure = "Give this worker the same airflow_local_settings and packages."
            log.warning("A task of %s runs without the scheduler's %s. %s", graph.dag_id, lacking, cure)
