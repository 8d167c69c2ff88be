"""How many files are imported at once. An import that hangs gives up its place, so it delays no other file."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

from turnout.processes.loop import Loop

# After this long, an import no longer counts against the limit.
SLOW_SECONDS = 1.0
# With the slow ones, there are at most this many times the limit.
_MOST_OVERBOOKED = 4
# Nothing tells when an import stops computing and starts to wait.
_POLL_SECONDS = 0.1


class Import(Protocol):
    @property
    def is_computing(self) -> bool: ...

    def begin(self) -> None: ...

    def abort(self) -> None:
        """Kills the process and reports nothing, since `begin` will be called again."""


@dataclass
class _Running:
    began: float
    # It has been slow before, so this time it runs to its end or its timeout.
    is_retry: bool
    # More slow imports ran beside it than the limit allows, which may be why it was slow.
    was_crowded: bool = False


class ImportQueue:
    """Imports that have been aborted or have timed out wait apart, and only `at_once` of those run together."""

    def __init__(self, loop: Loop, at_once: int, most_computing: int) -> None:
        self._loop, self._at_once, self._most_computing = loop, at_once, most_computing
        self._names: dict[Import, int] = {}
        self._new: dict[Import, None] = {}
        self._retries: dict[Import, None] = {}
        self._running: dict[Import, _Running] = {}
        # The hashes of the names whose last import timed out.
        self._timed_out: set[int] = set()
        # Those that then loaded slowly. Until the other retries have ended, they must not crowd them again.
        self._recovered: set[int] = set()
        self._will_poll = False

    @property
    def has_backlog(self) -> bool:
        """Whether an import that is added now would have to wait its turn."""
        return bool(self._new)

    def add(self, job: Import, name: Hashable) -> None:
        key = self._names[job] = hash(name)
        (self._retries if key in self._timed_out or key in self._recovered else self._new)[job] = None
        self._advance()

    def retry(self, job: Import) -> bool:
        """For an import that has timed out. Returns whether it will be tried again, with fewer beside it."""
        self._timed_out.add(self._names[job])
        running = self._running[job]
        if running.was_crowded and not running.is_retry:
            self._abort(job)
            self._advance_soon(0)
        return job in self._retries

    def remove(self, job: Import, *, timed_out: bool = False) -> None:
        if (name := self._names.pop(job, None)) is None:
            return
        if (running := self._running.pop(job, None)) and not timed_out:
            self._timed_out.discard(name)
            if running.is_retry and time.monotonic() > running.began + SLOW_SECONDS:
                self._recovered.add(name)
        self._new.pop(job, None)
        self._retries.pop(job, None)
        if not (self._retries or any(each.is_retry for each in self._running.values())):
            self._recovered.clear()
        if self._new or self._retries:
            self._loop.call_later(0, self._advance)

    def _advance(self) -> None:
        while self._new and len(self._running) - len(self._slow()) < self._at_once and self._has_a_core():
            if len(self._running) >= self._at_once * _MOST_OVERBOOKED:
                # The oldest is the likeliest to be hanging.
                self._abort(next(job for job in self._slow() if not self._running[job].is_retry))
            self._begin(self._new)
        while self._retries and len(self._slow()) < self._at_once and self._has_a_core():
            self._begin(self._retries)
        if len(slow := self._slow()) > self._at_once:
            for job in slow:
                self._running[job].was_crowded = True
        if self._new or self._retries or len(self._running) > self._at_once:
            self._advance_soon(_POLL_SECONDS)

    def _advance_soon(self, seconds: float) -> None:
        def poll() -> None:
            self._will_poll = False
            self._advance()

        if not self._will_poll:
            self._will_poll = True
            self._loop.call_later(seconds, poll)

    def _slow(self) -> list[Import]:
        """Oldest first."""
        before = time.monotonic() - SLOW_SECONDS
        return [job for job, running in self._running.items() if running.is_retry or running.began < before]

    def _has_a_core(self) -> bool:
        running = self._running
        return len(running) < self._most_computing or sum(job.is_computing for job in running) < self._most_computing

    def _begin(self, waiting: dict[Import, None]) -> None:
        del waiting[job := next(iter(waiting))]
        self._running[job] = _Running(time.monotonic(), is_retry=waiting is self._retries)
        job.begin()

    def _abort(self, job: Import) -> None:
        del self._running[job]
        self._retries[job] = None
        job.abort()
