"""One scheduler among others on PostgreSQL: keeping its lease, noticing who has lost theirs, and sharing the limits."""

import contextlib
import socket
import time
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.lease_info import SchedulerInfo
from turnout.core.limits import Usage
from turnout.core.records import SCHEDULER, Owner
from turnout.executors.remote.executor import RemoteExecutor
from turnout.processes.loop import Callback, Loop
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import Database, DatabaseUnavailable, LeaseLost
from turnout.store.db.listener import Listener
from turnout.store.write_batch import WriteBatch

_HEARTBEATS_PER_LEASE = 5


class Membership:
    def __init__(
        self,
        db: Database,
        loop: Loop,
        usage: Usage,
        owner: str,
        remote: RemoteExecutor,
        on_trouble: Callable[[str], object],
        uses_workers: bool,
    ) -> None:
        # The other living schedulers, as they were at the last call of `dead_schedulers`.
        self.others: dict[str, SchedulerInfo] = {}
        self._db, self._loop, self._usage, self._owner = db, loop, usage, owner
        self._remote, self._on_trouble = remote, on_trouble
        self._is_scheduler = Owner.parse(owner).is_scheduler
        self._seconds = settings.number("turnout", "scheduler_lease")
        self._info = SchedulerInfo(socket.gethostname(), None if uses_workers else str(settings.home()))
        self._on_wake: Mapping[str, Callback] = {}

    @contextlib.contextmanager
    def joined(self, on_wake: Mapping[str, Callback]) -> Iterator[None]:
        """The lease ends with the connection. Its row stays for whoever takes over, since its tasks may go on."""
        self._on_wake = {**on_wake, assignments.channel_of(self._owner): self._remote.collect}
        db, loop = self._db, self._loop
        with contextlib.closing(Listener(self._on_wake)) as listener:
            leases.take(db, self._owner, self._info, self._seconds)
            self._check_other_schedulers()
            with db.explained():
                # A short wait for the write lock leaves time to renew the lease while a frozen process holds it.
                db.driver.execute(f"SET lock_timeout = {int(self._seconds * 1000 / _HEARTBEATS_PER_LEASE)}")
            db.fence = self._renew
            loop.watch(listener.descriptor, lambda: self._on_notification(listener))
            loop.call_later(0, lambda: self._heartbeat(listener))
            try:
                yield
            finally:
                db.fence = None
                loop.unwatch(listener.descriptor)
                with contextlib.suppress(DatabaseUnavailable):
                    (leases.revoke if self._is_scheduler else leases.remove)(db, self._owner)

    def share_limits(self, batch: WriteBatch, count_runs: Callable[[], int]) -> None:
        """Reads which slots the other schedulers hold. They cannot take more until the batch is committed."""
        batch.lock()
        if self._is_scheduler:
            others = leases.of_schedulers(self._db)
            before = others.pop(self._owner)
            self._usage.begin_round([each.share for each in others.values()], time.time())
            batch.include(lambda: self._publish(before, count_runs(), others))

    def dead_schedulers(self) -> set[str]:
        found = leases.find(self._db, SCHEDULER)
        self.others = {
            each.owner: each.info
            for each in found
            if each.is_alive and each.owner != self._owner and isinstance(each.info, SchedulerInfo)
        }
        return {each.owner for each in found} - {self._owner, *self.others}

    def _publish(self, before: SchedulerInfo, runs: int, others: Mapping[str, SchedulerInfo]) -> None:
        """Stores which slots we hold and want. If that leaves more room, wakes the schedulers that wait for some."""
        if (now := replace(self._info, runs=runs, share=self._usage.share)) == before:
            return
        leases.set_info(self._db, self._owner, now)
        old, new = before.share, now.share
        eased = {scope for scope, held in old.held.items() if new.held.get(scope, 0) < held}
        eased |= {scope for scope, since in old.wanted.items() if new.wanted.get(scope) != since}
        for owner, other in others.items():
            if eased and other.share.wanted:
                leases.notify(self._db, owner)

    def _check_other_schedulers(self) -> None:
        """A scheduler can adopt the tasks that another has forked only if it can read their status files."""
        if not self._is_scheduler:
            return
        self.dead_schedulers()
        own = self._info
        for other in self.others.values():
            if (own.home or other.home) and (own.hostname, own.home) != (other.hostname, other.home):
                raise UserError(
                    f"A scheduler is running on {other.hostname}. Several must all have the same machine, home and "
                    "executor, or else all have [core] executor = CeleryExecutor."
                )

    def _renew(self) -> None:
        if not leases.renew(self._db, self._owner, self._seconds):
            raise LeaseLost("This process was silent for so long that its runs were taken over.")

    def _on_notification(self, listener: Listener) -> None:
        with _losing_lease():
            names = listener.called()
        for name in names:
            self._on_wake[name]()

    def _heartbeat(self, listener: Listener) -> None:
        self._loop.call_later(self._seconds / _HEARTBEATS_PER_LEASE, lambda: self._heartbeat(listener))
        with _losing_lease():
            listener.keep_alive()
        try:
            self._renew()
            everyone = leases.find(self._db)
            for lease in everyone:
                if not lease.is_current and lease.is_connected:
                    leases.disconnect(self._db, lease.owner)
                if not lease.is_current and not Owner.parse(lease.owner).is_scheduler:
                    leases.remove_if_expired(self._db, lease.owner)
            self._remote.check_workers(leases.workers(everyone))
        except DatabaseUnavailable as error:
            self._on_trouble(str(error))
            return
        if self._is_scheduler and sum(Owner.parse(lease.owner).is_scheduler for lease in everyone) > 1:
            # Another may have died, or have finished a task that one of ours depends on.
            self._on_wake[SCHEDULER]()


@contextlib.contextmanager
def _losing_lease() -> Iterator[None]:
    """Without its listener a scheduler would miss wake-ups, so it starts afresh."""
    try:
        yield
    except DatabaseUnavailable as error:
        raise LeaseLost(str(error)) from error
