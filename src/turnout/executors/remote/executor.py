"""Tasks on workers, as their run's owner sees them."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from turnout import settings
from turnout.core import events, reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.lease_info import WorkerInfo
from turnout.core.states import TaskKey
from turnout.executors.local import Attempt
from turnout.executors.remote import assignment
from turnout.runner.ipc.protocol import TaskResult
from turnout.store.cluster import assignments
from turnout.store.cluster.assignments import Assignment
from turnout.store.db.database import DatabaseUnavailable

if TYPE_CHECKING:
    from turnout.executors.remote.celery import CeleryTransport
    from turnout.scheduler.context import SchedulerContext
    from turnout.scheduler.run_driver import RunDriver

# A message that no worker has acted on is sent again: soon if one is idle, and now and then if all are busy.
_RESEND_IF_IDLE, _RESEND_IF_BUSY = 3.0, 120.0


class RemoteExecutor:
    def __init__(self, services: "SchedulerContext", *, sends: bool) -> None:
        """One that `sends` nothing can still take over tasks that are on workers."""
        self.tries: dict[str, RemoteAttempt] = {}
        self._services = services
        self._db = services.db
        self._dags_folder = str(settings.path("core", "dags_folder"))
        # After an outage of the database, workers need a moment to renew their leases.
        self._patient_until = time.monotonic() + settings.number("turnout", "worker_lease") / 4
        self._publisher: CeleryTransport | None = None
        if sends:
            from turnout.executors.remote import celery

            self._publisher = celery.CeleryTransport(
                lambda text: services.loop.post(partial(services.observer.trouble, text))
            )

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()

    def launch(self, run: "RunDriver", instance: TaskInstanceRecord, queue: str) -> Attempt:
        services, ticket = self._services, Assignment(os.urandom(16).hex(), *instance.key, instance.launch, queue)
        inputs = run.outputs.above(instance.task_id)
        order = assignment.encode(
            assignment.AssignmentPayload(run.record, instance, inputs, run.outputs.era, self._dags_folder)
        )
        services.batch.include(partial(assignments.add, self._db, ticket, run.record.id, services.owner, order))
        job = RemoteAttempt(self, run, ticket, instance.try_number)
        services.batch.after_commit(partial(self._send, job))
        return job

    def adopt(self, run: "RunDriver", held: list[Assignment]) -> set[TaskKey]:
        """Returns the tasks that turn out to be on workers."""
        adopted = set()
        for ticket in held:
            instance = run.core.table.get(ticket.key)
            job = RemoteAttempt(self, run, ticket, instance.try_number if instance else 0, sent_at=0.0)
            if run.is_current(ticket.key, ticket.launch):
                run.occupy(ticket.key, job)
                adopted.add(ticket.key)
            elif not ticket.report:
                job.stop()
        if held:
            self._services.loop.call_later(0, self.collect)
        return adopted

    def collect(self) -> None:
        # The next look around will find the same.
        with contextlib.suppress(DatabaseUnavailable):
            for ticket in assignments.with_news(self._db, self._services.owner):
                if job := self.tries.get(ticket.id):
                    job.learn(ticket)

    def look_around(self, workers: Mapping[str, WorkerInfo]) -> None:
        if not (holders := assignments.holders(self._db)) and not self.tries:
            return
        if time.monotonic() > self._patient_until:
            for dead, hostname in assignments.abandoned(self._db):
                assignments.write_off(
                    self._db, dead, assignment.encode(TaskResult(events.Failed(reasons.Lost(hostname))))
                )
        assignments.sweep(self._db)
        self.collect()
        load = Counter(worker for _, worker in holders.values())
        served = {queue for each in workers.values() for queue in each.queues}
        idle = {queue for name, each in workers.items() if load[name] < each.slots for queue in each.queues}
        for job in list(self.tries.values()):
            if job.sent_at is None:
                continue
            owner, worker = holders.get(job.ticket.id, (None, None))
            patience = _RESEND_IF_IDLE if job.ticket.queue in idle else _RESEND_IF_BUSY
            if owner != self._services.owner:
                # Its run has ended, and has since been deleted, or cleared and taken by another scheduler.
                job.forget()
            elif not worker and job.ticket.queue in served and time.monotonic() - job.sent_at > patience:
                self._send(job)

    def _send(self, job: "RemoteAttempt") -> None:
        job.sent_at = time.monotonic()
        if self._publisher:
            self._publisher.send(job.ticket.id, job.ticket.queue)


class RemoteAttempt(Attempt):
    def __init__(
        self,
        dispatcher: RemoteExecutor,
        run: "RunDriver",
        ticket: Assignment,
        try_number: int,
        sent_at: float | None = None,
    ) -> None:
        super().__init__(run, run.services.log_path(run.record, ticket.key, try_number), str(ticket.key))
        self.ticket = ticket
        # None until the ticket is committed.
        self.sent_at = sent_at
        self._dispatcher = dispatcher
        dispatcher.tries[ticket.id] = self

    def kill(self) -> None:
        """The worker kills a task that does not stop when told to."""

    def learn(self, ticket: Assignment) -> None:
        if self._run.tries.get(ticket.key) is self:
            if ticket.hostname and ticket.granted_at:
                self._run.apply(events.Claimed(ticket.key, ticket.launch, ticket.hostname, ticket.granted_at))
            if ticket.report:
                report = assignment.decode_result(ticket.report)
                if not ticket.is_over:
                    self._calling_back(self._run.hold())
                self._run.end_try(ticket.key, ticket.launch, report, unreported=ticket.is_lost)
        if ticket.is_over:
            self._services.batch.include(partial(assignments.remove, self._services.db, ticket.id))
            self.forget()

    def forget(self) -> None:
        if self._run.tries.get(self.ticket.key) is self:
            self._run.end_try(self.ticket.key, self.ticket.launch, TaskResult(events.NeverStarted()))
        del self._dispatcher.tries[self.ticket.id]
        self._close()

    def _terminate(self) -> None:
        stop = partial(assignments.stop, self._services.db, self._run.record.id, self.ticket.key, self.ticket.launch)
        self._services.batch.include(stop)
