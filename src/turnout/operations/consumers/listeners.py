"""Feeding one plugin's listeners. They are the team's code, and so run in a process of the team's interpreter."""

import contextlib
import socket
import subprocess
import time

import msgspec

from turnout import interpreters, settings
from turnout.analysis.wording import brief
from turnout.core.errors import UserError, process_ending
from turnout.core.stream import hooks
from turnout.core.stream.events import RunChanged, StreamEvent, TaskChanged
from turnout.operations.consumers.base import Consumer
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.listener_protocol import Call, Called, Failure, Ready
from turnout.store import versions
from turnout.store.db.database import Database

_LONGEST_PAUSE = 60.0
# A failure shows until its hook next succeeds, but a rare hook must not keep the health check red for weeks.
_SECONDS_SHOWN = 900.0


class _Host:
    def __init__(self, source: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = "turnout.runner.listeners.host", str(theirs.fileno()), source
            argv, env = interpreters.runtime_command(interpreters.default(), *arguments)
            self._process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self._socket = ours
        self._channel: Channel[Ready | Called] = Channel(ours.fileno(), msgspec.msgpack.Decoder(Ready | Called).decode)
        # The version whose graph it has.
        self.version_id: int | None = None
        try:
            ready = self._channel.receive()
        except Closed:
            raise UserError(f"The process that imported it {self.close()}.") from None
        assert isinstance(ready, Ready)
        if ready.failure:
            self.close()
            raise UserError(ready.failure.message)
        self.hooks = ready.hooks

    def call(self, call: Call) -> Failure | None:
        self._channel.send(call)
        return self._channel.receive().failure

    def close(self) -> str:
        """Returns how its process ended."""
        self._socket.close()
        return process_ending(self._process.wait())


class ListenerConsumer(Consumer):
    """A hook that fails is called again, with longer and longer pauses. In the end it goes without that event."""

    def __init__(self, db: Database, source: str) -> None:
        self._db, self._source = db, source
        self._host = _Host(source)
        self._retries = settings.integer("turnout", "listener_retries")
        # For the present event: the hooks that are done with it, and how often the others have failed.
        self._done: set[int] = set()
        self._tries = 0
        # By hook: its last failure, and when that was.
        self._failures: dict[int, tuple[str, float]] = {}

    @property
    def problem(self) -> str | None:
        since = time.monotonic() - _SECONDS_SHOWN
        return next((message for message, at in self._failures.values() if at > since), None)

    def deliver(self, event: StreamEvent) -> float | None:
        names = hooks.for_event(event)
        due = [number for number, name in enumerate(self._host.hooks) if name in names and number not in self._done]
        for number in due:
            if failure := self._call(number, event):
                self._failures[number] = failure.message, time.monotonic()
            else:
                self._failures.pop(number, None)
            if not (failure and failure.may_pass):
                self._done.add(number)
        if not self._done.issuperset(due) and self._tries < self._retries:
            self._tries += 1
            return min(2.0 ** min(self._tries - 1, 6), _LONGEST_PAUSE)
        self._done, self._tries = set(), 0
        return None

    def close(self) -> None:
        self._host.close()

    def _call(self, number: int, event: StreamEvent) -> Failure | None:
        host, graph, cause = self._host, None, ""
        if isinstance(event, RunChanged | TaskChanged) and event.run.version_id != host.version_id:
            graph, host.version_id = versions.load(self._db, event.run.version_id).graph, event.run.version_id
        if isinstance(event, TaskChanged) and event.instance.reason:
            cause = brief(event.instance.reason)
        with contextlib.suppress(Closed):
            return host.call(Call(number, event, cause, graph))
        ending = host.close()
        self._host = _Host(self._source)
        return Failure(f"The process that called the hook {host.hooks[number]} {ending}.")
