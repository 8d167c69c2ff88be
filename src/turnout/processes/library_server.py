"""The fork server that has the libraries which files and tasks have imported.

To get more of them, it forks. The child imports them and takes its place, or finds one that cannot be shared and exits.
So a library that hangs or crashes holds up nothing.
"""

import logging
import sys
import time
from collections.abc import Iterable
from functools import partial

from turnout import dag_folder, settings
from turnout.core.errors import process_ending
from turnout.core.records import Stamp
from turnout.processes.loop import Loop, Timer
from turnout.processes.process import NothingToCommit, Process
from turnout.runner import alarm
from turnout.runner.ipc.protocol import Preload, Preloaded, Preloading, Refusal, Upward

log = logging.getLogger("turnout.scheduler")

_SWEEP_SECONDS = 5.0
_CHECK_SECONDS = 0.25


def names_in(setting: str) -> list[str]:
    return settings.text("turnout", setting).replace(",", " ").split()


def _is_quick(module: str) -> bool:
    package = module.partition(".")[0]
    is_ours = package in ("airflow", "turnout") and not module.startswith("airflow.providers.")
    return is_ours or package in sys.stdlib_module_names


class LibraryServer:
    def __init__(self, loop: Loop, plain: Process) -> None:
        self._loop, self._plain = loop, plain
        self._process: Process | None = None
        # The modules that it has, by the names under which they were imported.
        self.modules: set[str] = set()
        self._files_read: tuple[Stamp, ...] = ()
        self._checked_at = 0.0
        # It rises when the libraries have to be imported again.
        self.restarts = 0
        self._wanted: dict[str, None] = {}
        self._unshared = names_in("unshared_libraries")
        self._waiting: list[str] = []
        self._put_off: set[str] = set()
        self._next: Process | None = None
        self._importing: str | None = None
        self._waited_for_core = 0.0
        # Each is called back early, when the libraries that were being imported are there.
        self.waiters: list[Timer] = []
        self._retired: list[Process] = []
        self._is_closed = False

    def current(self) -> Process:
        """Until there is one with libraries, it is the plain fork server."""
        if self._process and (not self._process.is_connected or self._has_stale_files()):
            self.restarts += 1
            self._replace(None)
            self._stop_next()
            self.modules, self._files_read, self._waiting = set(), (), list(self._wanted)
            self._unshared, self._put_off = names_in("unshared_libraries"), set()
            self.advance()
        return self._process or self._plain

    def is_preloading(self, modules: Iterable[str]) -> bool:
        """Whether it is worth waiting for. Python's own modules and ours are quickly imported."""
        if not self._next:
            return False
        return any(not _is_quick(name) for name in set(modules).intersection(self._waiting))

    def clock(self) -> float:
        """It stands still while the preloading waits for a core, since any other import would have to wait too."""
        return time.monotonic() - self._waited_for_core - (alarm.waited_for_core(self._next.pid) if self._next else 0)

    def want(self, modules: Iterable[str]) -> None:
        self._waiting += (new := [name for name in modules if name not in self._wanted])
        self._wanted |= dict.fromkeys(new)

    def advance(self, most: int | None = None) -> None:
        if self._waiting and not self._next and not self._is_closed and self._plain.is_connected:
            names, self._importing = self._waiting[:most], None
            process = self._next = (self._process or self._plain).fork()
            process.attach(NothingToCommit(), partial(self._on_message, process, names), partial(self._on_exit, names))
            in_order = tuple(name for name in self._waiting if name not in self._put_off)
            process.send(Preload(tuple(names), tuple(self._unshared), in_order))

    @property
    def has_children(self) -> bool:
        return any(each.has_children for each in [self._process, *self._retired] if each)

    def close(self) -> None:
        self._is_closed = True
        self._stop_next()
        for process in filter(None, [self._process, *self._retired]):
            process.disconnect()

    def _has_stale_files(self) -> bool:
        """A library may have read its configuration when it was imported."""
        if time.monotonic() < self._checked_at + _CHECK_SECONDS:
            return False
        self._checked_at = time.monotonic()
        return not dag_folder.unchanged(self._files_read)

    def _on_message(self, process: Process, names: list[str], message: Upward) -> None:
        if isinstance(message, Preloading):
            self._importing, seconds = message.module, settings.number("core", "dagbag_import_timeout")
            too_slow = Refusal(message.module, f"its import takes more than {seconds:g} s")
            process.limit(seconds, partial(self._give_up, names, too_slow))
        elif isinstance(message, Preloaded) and message.refusals and message.refusals[-1].spoils:
            self._give_up(names, message.refusals[-1])
        elif isinstance(message, Preloaded):
            process.limit(0, process.kill)
            process.detach()
            self._waited_for_core += alarm.waited_for_core(process.pid)
            self._next = None
            self._replace(process)
            for refusal in message.refusals:
                self._refuse(refusal)
            self.modules |= set(names) - {each.module for each in message.refusals}
            self._files_read += message.files_read
            del self._waiting[: len(names)]
            self.advance()
            self._wake_waiters()

    def _on_exit(self, names: list[str], status: int | None) -> None:
        ending = f"the process that imported it {process_ending(status)}"
        self._give_up(names, Refusal(self._importing, ending) if self._importing else None)

    def _give_up(self, names: list[str], refusal: Refusal | None) -> None:
        """Those before it are imported by themselves first, so that they are not imported again for each failure."""
        self._stop_next()
        if refusal:
            self._refuse(refusal)
            self._waiting.remove(refusal.module)
            self.advance(names.index(refusal.module) or None)
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        waiters, self.waiters = self.waiters, []
        for timer in waiters:
            timer.fire()

    def _refuse(self, refusal: Refusal) -> None:
        if refusal.is_early:
            self._waiting.append(refusal.module)
            self._put_off.add(refusal.module)
        elif refusal.spreads:
            self._unshared.append(refusal.module)
            # Only the first cause is worth a line, and not each library that imports it.
            level = logging.DEBUG if refusal.reason.endswith("is not shared") else logging.INFO
            log.log(level, "%s is not preloaded, since %s.", refusal.module, refusal.reason)

    def _stop_next(self) -> None:
        if process := self._next:
            self._waited_for_core += alarm.waited_for_core(process.pid)
            self._next = None
            process.discard()
            process.disconnect()

    def _replace(self, process: Process | None) -> None:
        if self._process:
            if not self._retired:
                self._loop.call_later(_SWEEP_SECONDS, self._close_retired)
            self._retired.append(self._process)
        self._process = process

    def _close_retired(self) -> None:
        """Each stays until its children have ended, to report how they did."""
        for idle in [each for each in self._retired if not each.has_children]:
            self._retired.remove(idle)
            idle.disconnect()
        if self._retired:
            self._loop.call_later(_SWEEP_SECONDS, self._close_retired)
