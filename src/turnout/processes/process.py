"""A child process: its socket, its signals and its exit."""

import contextlib
import itertools
import os
import signal
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from turnout.processes.loop import Callback, Loop, Timer
from turnout.runner import alarm
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.protocol import (
    ApiResponse,
    Downward,
    Exited,
    Fork,
    Forked,
    InvalidMessage,
    Upward,
    decode_upward,
)

OnMessage = Callable[[Upward], object]
OnExit = Callable[[int | None], object]

_numbers = itertools.count()


class Outbox(Protocol):
    """Holds back messages and signals until the changes that caused them are stored. A WriteBatch is one."""

    def after_commit(self, effect: Callback) -> None: ...


class NothingToCommit:
    """The outbox for work that follows from no unstored change, such as importing a file."""

    def after_commit(self, effect: Callback) -> None:
        effect()


def _ignore(_: object) -> None:
    pass


class Process:
    """`on_exit` is called once, after the last message.

    The parent reports the exit status. If the parent has died, the closing of the socket counts as an exit with none.
    """

    def __init__(self, loop: Loop, connection: socket.socket, parent: "Process | None" = None) -> None:
        connection.setblocking(False)
        self.pid: int | None = None
        self.has_ended = False
        self.on_message: OnMessage = _ignore
        self.on_exit: OnExit = _ignore
        self.loop = loop
        self.outbox: Outbox = NothingToCommit()
        self._channel: Channel[Upward] | None = Channel(connection.detach(), decode_upward)
        self._parent = parent
        self._children: dict[int, Process] = {}
        self._is_backed_up = False
        self._limit: Timer | None = None
        self._signals: list[signal.Signals] = []
        loop.watch(self._channel.descriptor, self._on_ready)

    def attach(self, outbox: Outbox, on_message: OnMessage, on_exit: OnExit) -> None:
        self.outbox, self.on_message, self.on_exit = outbox, on_message, on_exit

    def send(self, message: Downward, handing_over: int | None = None) -> None:
        # Encoded now, since the records in it may change before the commit.
        encoded = msgspec.Raw(msgspec.msgpack.encode(message))
        self.outbox.after_commit(partial(self._write, encoded, handing_over))

    def fork(self, listeners: tuple[str, ...] = (), *, inspects: bool = False) -> "Process":
        """Asks the fork server or a DAG process to fork. The child can be sent its work at once."""
        ours, theirs = socket.socketpair()
        number = next(_numbers)
        child = self._children[number] = Process(self.loop, ours, self)
        self.send(Fork(number, listeners, inspects), theirs.detach())
        return child

    @property
    def is_connected(self) -> bool:
        return self._channel is not None

    @property
    def has_children(self) -> bool:
        return bool(self._children)

    @property
    def is_computing(self) -> bool:
        """Whether it is starting, or is using a core or the disk. Only Linux tells the latter."""
        if self.pid is None:
            return self.is_connected
        try:
            return Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D")
        except OSError:
            return False

    def limit(self, seconds: float, on_timeout: Callback) -> None:
        """Replaces the time limit, which 0 removes. Time spent waiting for a core does not count."""

        def check(allowed_for: float) -> None:
            if (more := alarm.waited_for_core(self.pid) - allowed_for) < alarm.LEAST_EXTENSION:
                on_timeout()
            else:
                self._limit = self.loop.call_later(more, partial(check, allowed_for + more))

        if self._limit:
            self._limit.cancel()
        if seconds > 0:
            self._limit = self.loop.call_later(seconds, partial(check, alarm.waited_for_core(self.pid)))

    def detach(self) -> None:
        """Its parent need not stay to report its exit, and nothing is called back from now on."""
        self.on_message, self.on_exit = _ignore, _ignore
        if parent := self._parent:
            parent._children = {number: each for number, each in parent._children.items() if each is not self}
            self._parent = None

    def discard(self) -> None:
        """Kills the process, and calls nothing back from now on."""
        self.on_message, self.on_exit = _ignore, _ignore
        self.limit(0, self.kill)
        self.kill()

    def terminate(self) -> None:
        self.outbox.after_commit(partial(self._signal, signal.SIGTERM))

    def kill(self) -> None:
        """Kills the whole process group at once, even if the process itself has ended or the database is down."""
        self._signal(signal.SIGKILL)

    def disconnect(self) -> None:
        """Closes the socket. A process that is waiting for a message then exits."""
        if self._channel:
            self.loop.unwatch(self._channel.descriptor)
            self._channel.close()
            self._channel = None
            orphans, self._children = self._children, {}
            for orphan in orphans.values():
                orphan._parent = None
                orphan._end_if_unreported()
            self._end_if_unreported()

    def _signal(self, which: signal.Signals) -> None:
        self._signals.append(which)
        self._deliver_signals()

    def _deliver_signals(self) -> None:
        while self.pid and self._signals:
            which = self._signals.pop(0)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if which is signal.SIGKILL else os.kill)(self.pid, which)

    def _write(self, message: msgspec.Raw, handing_over: int | None) -> None:
        if self._channel:
            self._channel.queue(message, handing_over)
            self._flush()

    def _flush(self) -> None:
        # If the other end has gone, reading finds that out, after its last messages.
        with contextlib.suppress(Closed):
            if self._channel and (is_backed_up := not self._channel.flush()) != self._is_backed_up:
                self._is_backed_up = is_backed_up
                self.loop.also_when_writable(self._channel.descriptor, is_backed_up)

    def _on_ready(self) -> None:
        if self._is_backed_up:
            self._flush()
        self._read()

    def _read(self) -> bool:
        if not (channel := self._channel):
            return False
        try:
            has_read = channel.read()
        except Closed:
            self.disconnect()
            return False
        while channel.inbox:
            self._handle(channel.inbox.popleft())
        return has_read

    def _handle(self, message: Upward) -> None:
        match message:
            case Forked(number, pid) if child := self._children.get(number):
                child.pid = pid
                child._deliver_signals()
            case Exited(number, status) if child := self._children.pop(number, None):
                while child._read():
                    pass
                child._end(status)
            case InvalidMessage(problem):
                self.send(ApiResponse(error=problem))
            case _:
                self.on_message(message)

    def _end_if_unreported(self) -> None:
        if not self._parent and not self._channel:
            self._end(None)

    def _end(self, status: int | None) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.limit(0, self.kill)
            self.disconnect()
            on_exit = partial(self.on_exit, status)
            # The callbacks lead back here, and such a cycle would stay in memory until a full garbage collection.
            self.on_message, self.on_exit = _ignore, _ignore
            on_exit()
