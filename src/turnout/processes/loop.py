"""Sleeping on sockets, signals and timers."""

import contextlib
import heapq
import itertools
import os
import queue
import selectors
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import cast

Callback = Callable[[], object]

# The wall clock may jump, or run on while the machine sleeps, so timers are checked at least this often.
_LONGEST_SLEEP = 30.0


class Timer:
    __slots__ = ("callback", "due")

    def __init__(self, due: float, callback: Callback) -> None:
        self.due = due
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        self.callback = None

    def fire(self) -> None:
        """Calls back now, unless that has been done or cancelled."""
        callback, self.callback = self.callback, None
        if callback:
            callback()


class _Timers:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._sweep_at = 64

    def add(self, due: float, callback: Callback) -> Timer:
        if len(self._heap) > self._sweep_at:
            self._heap = sorted(entry for entry in self._heap if entry[2].callback)
            self._sweep_at = 64 + 2 * len(self._heap)
        timer = Timer(due, callback)
        heapq.heappush(self._heap, (due, next(self._order), timer))
        return timer

    def seconds_to_next(self) -> float:
        return min(self._heap[0][0] - self.clock(), _LONGEST_SLEEP) if self._heap else _LONGEST_SLEEP

    def run_due(self) -> None:
        now = self.clock()
        while self._heap and self._heap[0][0] <= now:
            heapq.heappop(self._heap)[2].fire()


class Loop:
    """The event loop of a scheduler, a worker or a command. Callbacks run one at a time, in the thread that waits."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._dates, self._delays = _Timers(time.time), _Timers(time.monotonic)
        self._posted: queue.SimpleQueue[Callback] = queue.SimpleQueue()
        woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self.watch(descriptor := woken.detach(), lambda: os.read(descriptor, 2**16))

    def close(self) -> None:
        """Closes every watched socket, which tells a task that goes on that its scheduler is gone."""
        for descriptor in list(self._selector.get_map()):
            os.close(cast(int, descriptor))
        self._selector.close()
        self._waker.close()

    def post(self, callback: Callback) -> None:
        """Calls back from the loop. This is the one method that other threads may call."""
        self._posted.put(callback)
        with contextlib.suppress(OSError):
            self._waker.send(b".")

    def watch(self, descriptor: int, callback: Callback) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, callback)

    def also_when_writable(self, descriptor: int, wanted: bool) -> None:
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if wanted else 0)
        self._selector.modify(descriptor, events, self._selector.get_key(descriptor).data)

    def unwatch(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)

    def call_at(self, due: float, callback: Callback) -> Timer:
        return self._dates.add(due, callback)

    def call_later(self, seconds: float, callback: Callback) -> Timer:
        """A jump of the wall clock neither shortens nor lengthens this."""
        return self._delays.add(time.monotonic() + seconds, callback)

    def wake_in(self, seconds: float) -> None:
        """Makes `wait` return by then, even if nothing happens."""
        self.call_later(seconds, lambda: None)

    def wait(self) -> None:
        """Sleeps until something happens, and handles all that has."""
        for key, _ in self._selector.select(min(self._dates.seconds_to_next(), self._delays.seconds_to_next())):
            key.data()
        while not self._posted.empty():
            self._posted.get()()
        self._dates.run_due()
        self._delays.run_due()

    @contextlib.contextmanager
    def catching(self, callback: Callable[[signal.Signals], object]) -> Iterator[None]:
        """Inside, a signal to stop calls `callback` from the loop, and raises no exception in the middle of a turn."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        # Under nohup, a hang-up is not meant for us.
        hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
        caught, catch = os.pipe()
        self.watch(caught, lambda: callback(signal.Signals(os.read(caught, 1)[0])))
        before = {
            each: signal.signal(each, lambda number, _: os.write(catch, bytes([number])))
            for each in (signal.SIGINT, signal.SIGTERM, *hang_up)
        }
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)
            self.unwatch(caught)
            # A signal may have come in the turn that raised. Forked children may hold the pipe open, so do not wait.
            os.set_blocking(caught, False)
            with contextlib.suppress(BlockingIOError):
                callback(signal.Signals(os.read(caught, 1)[0]))
            os.close(caught)
            os.close(catch)
