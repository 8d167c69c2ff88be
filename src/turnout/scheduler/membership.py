"""One scheduler among others: keeping its lease, noticing who has lost theirs, and sharing the limits."""

import contextlib
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.lease_info import SchedulerInfo
from turnout.core.records import SCHEDULER
from turnout.executors.remote.executor import RemoteExecutor
from turnout.executors.remote.log_shipping import LogShipper
from turnout.processes.loop import Callback
from turnout.store.cluster import assignments, leases
from turnout.store.db.database import DatabaseUnavailable, LeaseLost
from turnout.store.db.listener import Listener

if TYPE_CHECKING:
    from turnout.scheduler.context import SchedulerContext
    from turnout.scheduler.run_driver import RunDriver

_BEATS_PER_LEASE = 5


class Cluster:
    def __init__(self, services: "SchedulerContext", *, uses_workers: bool) -> None:
        self.uses_workers = uses_workers
        self.dispatcher = RemoteExecutor(services, sends=uses_workers)
        self.shipper = LogShipper(services.db, services.loop, services.observer.trouble) if uses_workers else None
        # The other schedulers that are alive, as they stood at the last look.
        self.others: dict[str, SchedulerInfo] = {}
        self._services = services
        self._db, self._owner = services.db, services.owner
        self._is_scheduler = self._owner.startswith(SCHEDULER)
        self._seconds = settings.number("turnout", "scheduler_lease")
        self._standing = SchedulerInfo(socket.gethostname(), None if uses_workers else str(settings.home()))
        self._on_wake: Mapping[str, Callback] = {}

    @contextlib.contextmanager
    def joined(self, on_wake: Mapping[str, Callback]) -> Iterator[None]:
        """The lease ends with the connection. Its row stays for whoever takes over, since its tasks may go on."""
        self._on_wake = {**on_wake, assignments.news_for(self._owner): self.dispatcher.collect}
        db, loop = self._db, self._services.loop
        with contextlib.closing(Listener(self._on_wake)) as listener, contextlib.closing(self.dispatcher):
            leases.take(db, self._owner, self._standing, self._seconds)
            self._refuse_strangers()
            with db.explained():
                # So as to renew the lease even while a frozen process holds the lock.
                db.driver.execute(f"SET lock_timeout = {int(self._seconds * 1000 / _BEATS_PER_LEASE)}")
            db.fence = self._renew
            loop.watch(listener.descriptor, lambda: self._hear(listener))
            loop.call_later(0, self._beat)
            try:
                yield
            finally:
                db.fence = None
                loop.unwatch(listener.descriptor)
                with contextlib.suppress(DatabaseUnavailable):
                    (leases.revoke if self._is_scheduler else leases.remove)(db, self._owner)

    def share_limits(self, runs: Iterable["RunDriver"]) -> None:
        """Until the batch is committed, no other scheduler can admit a task or commit."""
        self._services.batch.lock()
        if self._is_scheduler:
            standings = leases.of_schedulers(self._db)
            before = standings.pop(self._owner)
            self._services.usage.begin_round([each.share for each in standings.values()], time.time())
            self._services.batch.include(lambda: self._publish(before, runs, standings))

    def dead_schedulers(self) -> set[str]:
        found = leases.find(self._db, SCHEDULER)
        self.others = {
            each.owner: each.standing
            for each in found
            if each.is_alive and each.owner != self._owner and isinstance(each.standing, SchedulerInfo)
        }
        return {each.owner for each in found} - {self._owner, *self.others}

    def _publish(self, before: SchedulerInfo, runs: Iterable["RunDriver"], others: Mapping[str, SchedulerInfo]) -> None:
        now = replace(
            self._standing, runs=sum(not run.core.state.finished for run in runs), share=self._services.usage.share
        )
        if now == before:
            return
        leases.set_info(self._db, self._owner, now)
        old, new = before.share, now.share
        eased = {scope for scope, held in old.held.items() if new.held.get(scope, 0) < held}
        eased |= {scope for scope, since in old.wanted.items() if new.wanted.get(scope) != since}
        for owner, other in others.items():
            if eased and other.share.wanted:
                leases.notify(self._db, owner)

    def _refuse_strangers(self) -> None:
        """A scheduler can take over the tasks that another has forked only through their receipts in the home."""
        if not self._is_scheduler:
            return
        self.dead_schedulers()
        own = self._standing
        for other in self.others.values():
            if (own.home or other.home) and (own.hostname, own.home) != (other.hostname, other.home):
                raise UserError(
                    f"A scheduler is running on {other.hostname}. Several must all have the same machine, home and "
                    "executor, or else all have [core] executor = CeleryExecutor."
                )

    def _renew(self) -> None:
        if not leases.renew(self._db, self._owner, self._seconds):
            raise LeaseLost("This process was silent for so long that its runs were taken over.")

    def _hear(self, listener: Listener) -> None:
        try:
            called = listener.called()
        except DatabaseUnavailable as trouble:
            raise LeaseLost(str(trouble)) from trouble
        for name in called:
            self._on_wake[name]()

    def _beat(self) -> None:
        self._services.loop.call_later(self._seconds / _BEATS_PER_LEASE, self._beat)
        try:
            self._renew()
            everyone = leases.find(self._db)
            for lease in everyone:
                if not lease.is_current and lease.is_connected:
                    leases.disconnect(self._db, lease.owner)
                elif not lease.is_current and not lease.owner.startswith(SCHEDULER):
                    leases.remove_if_expired(self._db, lease.owner)
            self.dispatcher.look_around(leases.workers(everyone))
        except DatabaseUnavailable as trouble:
            self._services.observer.trouble(str(trouble))
            return
        if self._is_scheduler and sum(lease.owner.startswith(SCHEDULER) for lease in everyone) > 1:
            # Another may have died, or have finished a task that one of ours depends on.
            self._on_wake[SCHEDULER]()
