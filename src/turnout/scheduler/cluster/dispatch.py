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
from turnout.core.events import Instance
from turnout.core.standing import Working
from turnout.core.states import TaskKey
from turnout.runner.protocol import Report
from turnout.scheduler.cluster import orders
from turnout.scheduler.jobs import Job
from turnout.store import tickets
from turnout.store.database import DatabaseTrouble
from turnout.store.tickets import Ticket

if TYPE_CHECKING:
    from turnout.scheduler.active_run import ActiveRun
    from turnout.scheduler.cluster.broker import Publisher
    from turnout.scheduler.services import Services

# A message that no worker has acted on is sent again: soon if one is idle, and now and then if all are busy.
_RESEND_IF_IDLE, _RESEND_IF_BUSY = 3.0, 120.0


class Dispatcher:
    def __init__(self, services: "Services", *, sends: bool) -> None:
        """One that `sends` nothing can still take over tasks that are on workers."""
        self.tries: dict[str, RemoteTry] = {}
        self._services = services
        self._db = services.db
        self._dags_folder = str(settings.path("core", "dags_folder"))
        # After an outage of the database, workers need a moment to renew their leases.
        self._patient_until = time.monotonic() + settings.number("turnout", "worker_lease") / 4
        self._publisher: Publisher | None = None
        if sends:
            from turnout.scheduler.cluster import broker

            self._publisher = broker.Publisher(
                lambda text: services.loop.post(partial(services.observer.trouble, text))
            )

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()

    def launch(self, run: "ActiveRun", instance: Instance, queue: str) -> Job:
        services, ticket = self._services, Ticket(os.urandom(16).hex(), *instance.key, instance.launch, queue)
        inputs = run.outputs.above(instance.task_id)
        order = orders.encode(orders.Order(run.record, instance, inputs, run.outputs.era, self._dags_folder))
        services.journal.include(partial(tickets.add, self._db, ticket, run.record.id, services.owner, order))
        job = RemoteTry(self, run, ticket, instance.try_number)
        services.loop.defer(partial(self._send, job))
        return job

    def adopt(self, run: "ActiveRun", held: list[Ticket]) -> set[TaskKey]:
        """Returns the tasks that turn out to be on workers."""
        adopted = set()
        for ticket in held:
            instance = run.core.board.get(ticket.key)
            job = RemoteTry(self, run, ticket, instance.try_number if instance else 0, sent_at=0.0)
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
        with contextlib.suppress(DatabaseTrouble):
            for ticket in tickets.with_news(self._db, self._services.owner):
                if job := self.tries.get(ticket.id):
                    job.learn(ticket)

    def look_around(self, workers: Mapping[str, Working]) -> None:
        if not (holders := tickets.holders(self._db)) and not self.tries:
            return
        if time.monotonic() > self._patient_until:
            for dead, hostname in tickets.abandoned(self._db):
                tickets.write_off(self._db, dead, orders.encode(Report(events.Failed(reasons.Lost(hostname)))))
        tickets.sweep(self._db)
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

    def _send(self, job: "RemoteTry") -> None:
        job.sent_at = time.monotonic()
        if self._publisher:
            self._publisher.send(job.ticket.id, job.ticket.queue)


class RemoteTry(Job):
    def __init__(
        self, dispatcher: Dispatcher, run: "ActiveRun", ticket: Ticket, try_number: int, sent_at: float | None = None
    ) -> None:
        super().__init__(run, run.services.log_path(run.record, ticket.key, try_number), str(ticket.key))
        self.ticket = ticket
        # None until the ticket is committed.
        self.sent_at = sent_at
        self._dispatcher = dispatcher
        dispatcher.tries[ticket.id] = self

    def kill(self) -> None:
        """The worker kills a task that does not stop when told to."""

    def learn(self, ticket: Ticket) -> None:
        if self._run.tries.get(ticket.key) is self:
            if ticket.hostname and ticket.granted_at:
                self._run.apply(events.Granted(ticket.key, ticket.launch, ticket.hostname, ticket.granted_at))
            if ticket.report:
                report = orders.decode_report(ticket.report)
                if not ticket.is_over:
                    self._calling_back(self._run.hold())
                self._run.end_try(ticket.key, ticket.launch, report, unreported=ticket.is_lost)
        if ticket.is_over:
            self._services.journal.include(partial(tickets.remove, self._services.db, ticket.id))
            self.forget()

    def forget(self) -> None:
        if self._run.tries.get(self.ticket.key) is self:
            self._run.end_try(self.ticket.key, self.ticket.launch, Report(events.NeverStarted()))
        del self._dispatcher.tries[self.ticket.id]
        self._close()

    def _terminate(self) -> None:
        stop = partial(tickets.stop, self._services.db, self._run.record.id, self.ticket.key, self.ticket.launch)
        self._services.journal.include(stop)
