"""Running tries on workers. Each launch is an assignment in the database, and a message tells workers its id."""

import contextlib
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol

from turnout import settings
from turnout.core import events, reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import TaskSpec
from turnout.core.lease_info import WorkerInfo
from turnout.core.problems import Problem
from turnout.dag_sources import DagSource
from turnout.executors.base import Attempt, AttemptOwner
from turnout.executors.remote import payloads
from turnout.processes.loop import Loop
from turnout.runner.ipc.protocol import TaskResult
from turnout.store.cluster import assignments
from turnout.store.cluster.assignments import Assignment
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.write_batch import WriteBatch

# A message that no worker has acted on is sent again: soon if one is idle, and now and then if all are busy.
_RESEND_IF_IDLE, _RESEND_IF_BUSY = 1.0, 120.0


class Transport(Protocol):
    """Carries the id of an assignment to a worker. It must not block, and may lose, delay or repeat a message."""

    def send(self, assignment_id: str, queue: str) -> None: ...
    def close(self) -> None: ...


class RemoteExecutor:
    """With no transport it launches nothing, but can still adopt the tasks that are on workers."""

    def __init__(
        self, db: Database, loop: Loop, batch: WriteBatch, name: str, source: DagSource, transport: Transport | None
    ) -> None:
        self.db, self.batch = db, batch
        self.attempts: dict[str, RemoteAttempt] = {}
        self._loop, self._name, self._source, self._transport = loop, name, source, transport
        self._queued_timeout = settings.number("scheduler", "task_queued_timeout")
        self._requeues = settings.integer("scheduler", "num_stuck_in_queued_retries")
        # The queues that had a worker at the last check. None before the first.
        self._served: set[str] | None = None
        self._checked_at = 0.0
        # After an outage of the database, workers need a moment to renew their leases.
        self._trusts_workers_until = time.monotonic() + settings.number("turnout", "worker_lease") / 4

    def launch(self, owner: AttemptOwner, instance: TaskInstanceRecord, task: TaskSpec) -> Attempt:
        owner.apply(events.Admit(instance.key, task.claim.queue))
        assignment = Assignment(os.urandom(16).hex(), *instance.key, instance.launch, task.claim.queue)
        inputs, epoch = owner.xcom_cache.inputs_of(instance.task_id), owner.xcom_cache.epoch
        payload = payloads.encode(
            payloads.AssignmentPayload(
                owner.record, instance, inputs, epoch, str(self._source.root), owner.listeners, owner.link_plugins
            )
        )
        self.batch.include(partial(assignments.add, self.db, assignment, owner.record.id, self._name, payload))
        attempt = RemoteAttempt(self, owner, assignment)
        self.batch.after_commit(partial(self._send, attempt))
        return attempt

    def adopt(self, owner: AttemptOwner, launched: Sequence[TaskInstanceRecord]) -> list[Attempt]:
        with self.db.transaction():
            held = assignments.take(self.db, owner.record.id, self._name)
        attempts: list[Attempt] = []
        for each in held:
            attempts.append(attempt := RemoteAttempt(self, owner, each, sent_at=0.0))
            if not owner.is_current(each.key, each.launch) and not each.report:
                attempt.stop()
            elif not each.hostname and not each.is_over:
                # Its last owner may have ended between the commit and the message.
                self.batch.after_commit(partial(self._send, attempt))
        if held:
            self._loop.call_later(0, self.collect)
        return attempts

    def problems(self) -> Iterator[Problem]:
        # A launch that is newer than the last check may have a worker that is newer too.
        checked = [
            each for each in self.attempts.values() if each.sent_at is not None and each.sent_at < self._checked_at
        ]
        for attempt in filter(self._is_unserved, checked):
            command = f"turnout celery worker -q {shlex.quote(queue := attempt.assignment.queue)}"
            yield Problem(
                attempt.run.dag_id, "queue", f"no worker takes from the queue {queue}. Start one with: {command}"
            )

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def collect(self) -> None:
        """Reads the claims and results that workers have written. If that fails, `check_workers` does it again."""
        with contextlib.suppress(DatabaseUnavailable):
            for assignment in assignments.updated(self.db, self._name):
                if attempt := self.attempts.get(assignment.id):
                    attempt.update(assignment)

    def check_workers(self, workers: Mapping[str, WorkerInfo]) -> None:
        """Fails the tries of workers whose leases have expired, and resends messages that seem to be lost."""
        self._checked_at = time.monotonic()
        served = self._served = {queue for each in workers.values() for queue in each.queues}
        if not (holders := assignments.holders(self.db)) and not self.attempts:
            return
        if time.monotonic() > self._trusts_workers_until:
            for dead, hostname in assignments.abandoned(self.db):
                assignments.mark_lost(self.db, dead, payloads.encode(TaskResult(events.Failed(reasons.Lost(hostname)))))
        assignments.sweep(self.db)
        self.collect()
        load = Counter(worker for _, worker in holders.values())
        idle = {queue for name, each in workers.items() if load[name] < each.slots for queue in each.queues}
        for attempt in list(self.attempts.values()):
            if attempt.sent_at is None:
                continue
            (owner, worker), queue = holders.get(attempt.assignment.id, (None, None)), attempt.assignment.queue
            resend_after = _RESEND_IF_IDLE if queue in idle else _RESEND_IF_BUSY
            if owner != self._name:
                # Its run has ended, and has since been deleted, or cleared and taken by another scheduler.
                attempt.forget()
                continue
            attempt.is_claimed = worker is not None
            attempt.set_aside(self._is_unserved(attempt) and bool(served))
            if not worker and self._has_timed_out(attempt):
                continue
            if not worker and queue in served and time.monotonic() - attempt.sent_at > resend_after:
                self._send(attempt)

    def _is_unserved(self, attempt: "RemoteAttempt") -> bool:
        return not attempt.is_claimed and self._served is not None and attempt.assignment.queue not in self._served

    def _has_timed_out(self, attempt: "RemoteAttempt") -> bool:
        """If so, the try fails. Airflow queues such a task again a few times, which can help only if it has workers."""
        is_unserved = self._is_unserved(attempt)
        seconds = self._queued_timeout * (1 if is_unserved else 1 + self._requeues)
        if not 0 < seconds < time.time() - attempt.queued_at or time.monotonic() < self._trusts_workers_until:
            return False
        failure = reasons.NotClaimed(attempt.assignment.queue, seconds, has_workers=not is_unserved)
        assignments.withdraw(self.db, attempt.assignment.id, payloads.encode(TaskResult(events.Failed(failure))))
        return True

    def _send(self, attempt: "RemoteAttempt") -> None:
        attempt.sent_at = time.monotonic()
        attempt.set_aside(self._is_unserved(attempt) and bool(self._served))
        if self._transport:
            self._transport.send(attempt.assignment.id, attempt.assignment.queue)


class RemoteAttempt(Attempt):
    """The run's view of an assignment. Its process has a Supervisor on the worker."""

    def __init__(
        self, executor: RemoteExecutor, owner: AttemptOwner, assignment: Assignment, sent_at: float | None = None
    ) -> None:
        instance = owner.instance(assignment.key)
        super().__init__(owner, assignment.key, assignment.launch, instance.try_number if instance else 0)
        self.assignment, self.run, self._executor = assignment, owner.record, executor
        self.is_claimed = assignment.hostname is not None
        # A try that resumes has started long before this launch was queued.
        self.queued_at = (instance and not instance.resumes and instance.started_at) or time.time()
        # None until the assignment is committed.
        self.sent_at = sent_at
        executor.attempts[assignment.id] = self

    def kill(self) -> None:
        """The worker kills a task that does not stop when told to."""

    def set_aside(self, is_aside: bool) -> None:
        if self._owner.tries.get(self.assignment.key) is self:
            self._owner.set_aside(self.assignment.key, is_aside)

    def update(self, stored: Assignment) -> None:
        self.is_claimed = stored.hostname is not None
        self.set_aside(False)
        if self._owner.tries.get(stored.key) is self:
            if stored.hostname and stored.granted_at:
                self._owner.apply(events.Claimed(stored.key, stored.launch, stored.hostname, stored.granted_at))
            if stored.report:
                if not stored.is_over:
                    self._wait_for_callback()
                self._owner.end_try(self, payloads.decode_result(stored.report), is_lost=stored.is_lost)
        if stored.is_over:
            self._executor.batch.include(partial(assignments.remove, self._executor.db, stored.id))
            self.forget()

    def forget(self) -> None:
        if self._owner.tries.get(self.assignment.key) is self:
            self._owner.end_try(self, TaskResult(events.NeverStarted()))
        del self._executor.attempts[self.assignment.id]
        self._close()

    def _terminate(self) -> None:
        executor, run = self._executor, self._owner.record.id
        executor.batch.include(partial(assignments.stop, executor.db, run, self.assignment.key, self.launch))
