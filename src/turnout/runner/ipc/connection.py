"""A process's connection to its supervisor, which is the scheduler or the worker that started it."""

import contextlib
import fcntl
import os
import signal
import socket
import threading
from collections.abc import Callable, Mapping

from turnout import interpreters, settings
from turnout.core.task_requests import MOST_THROUGH_SUPERVISOR, PullItem, PullXComs, PushXCom
from turnout.runner import signals
from turnout.runner.ipc import status_file
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.protocol import (
    PROTOCOL,
    ApiResponse,
    Downward,
    Hello,
    RunCallback,
    RunTry,
    TaskResult,
    Upward,
    decode_downward,
)
from turnout.sdk.exceptions import AirflowException

# The handlers of these signals raise, so they are blocked between a request and its response.
_INTERRUPTIONS = (signal.SIGALRM, signal.SIGTERM)
# For starting the fallback server.
_environment: dict[str, str] = {}


def remember_environment() -> None:
    """The fork server calls this as it starts, since a DAG file or a task may later change the variables."""
    _environment.update(os.environ | settings.locations())


class SupervisorConnection:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.channel: Channel[Downward] = Channel(descriptor, decode_downward)
        self.next_response: Callable[[], ApiResponse] = self._read_response
        # A file that is locked during each request, so that the processes which a task forks take turns on the socket.
        self.socket_lock: int | None = None
        # This is set for work that continues, with a fallback server, if the supervisor dies.
        self.work: RunTry | RunCallback | None = None
        self.status_file: int | None = None
        self._lock = threading.Lock()
        # To a fallback server that is used beside the supervisor, for large XComs.
        self._direct: Channel[Downward] | None = None
        self._standby: _Standby | None = None

    def keep_standby(self) -> None:
        """For a process that is about to become another user, and could then start no server that has the database."""
        assert self.work is not None
        self._standby = _Standby(self.work)

    def send(self, message: Upward) -> None:
        with self._lock:
            self.channel.send(message)

    def send_result(self, result: TaskResult) -> object:
        if self.status_file is not None:
            status_file.write_result(self.status_file, result)
        if result.lingers:
            return self.request(result)
        self.send(result)
        return None

    def request(self, message: Upward) -> object:
        if isinstance(self.work, RunTry) and self.work.item and message == self.work.item[0]:
            return self.work.item[1]
        mask = signals.mask(signal.SIG_BLOCK, _INTERRUPTIONS)
        try:
            with self._lock:
                self._lock_socket(fcntl.LOCK_EX)
                response = self._exchange(message)
                self._lock_socket(fcntl.LOCK_UN)
        finally:
            signals.mask(signal.SIG_SETMASK, mask)
        if response.error:
            raise AirflowException(response.error)
        return response.value

    def _exchange(self, message: Upward) -> ApiResponse:
        if self.work and _is_large(message):
            return self._exchange_directly(self.work, message)
        try:
            self.channel.send(message)
            return self.next_response()
        except Closed:
            if not self.work:
                raise
        self.channel.close()
        self.channel = self._fallback_server(self.work)
        self.channel.send(message)
        return self.next_response()

    def _exchange_directly(self, work: RunTry | RunCallback, message: Upward) -> ApiResponse:
        if self._direct:
            # It is gone if the task has been stopped, and this is its callback.
            with contextlib.suppress(Closed):
                return _ask(self._direct, message)
        self._direct = self._fallback_server(work)
        return _ask(self._direct, message)

    def _fallback_server(self, work: RunTry | RunCallback) -> Channel[Downward]:
        channel = self._standby.start() if self._standby else _spawn(*_fallback_command(work))
        channel.queue(Hello(PROTOCOL))
        return channel

    def _lock_socket(self, operation: int) -> None:
        if self.socket_lock is not None:
            fcntl.lockf(self.socket_lock, operation)

    def _read_response(self) -> ApiResponse:
        others = []
        while not isinstance(message := self.channel.receive(), ApiResponse):
            others.append(message)
        self.channel.inbox.extendleft(reversed(others))
        return message


def _is_large(message: Upward) -> bool:
    if isinstance(message, PushXCom):
        return len(message.value) > MOST_THROUGH_SUPERVISOR
    return isinstance(message, PullXComs | PullItem) and not message.omits_large


def _ask(channel: Channel[Downward], message: Upward) -> ApiResponse:
    channel.send(message)
    response = channel.receive()
    assert isinstance(response, ApiResponse)
    return response


def _fallback_command(work: RunTry | RunCallback) -> interpreters.Command:
    """Of a process that handles requests in the supervisor's place. It exits when this process does."""
    task = work.instance
    arguments = [work.run.id, work.run.version_id, *((*task.key, task.launch, task.try_number) if task else ())]
    return interpreters.server_command("turnout.operations.stand_in", *map(str, arguments), env=_environment)


def _spawn(argv: list[str], env: Mapping[str, str]) -> Channel[Downward]:
    ours, theirs = _socket_pair()
    with theirs:
        os.posix_spawn(argv[0], argv, env, file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)], setsigmask=())
    return Channel(ours.detach(), decode_downward)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for each in pair:
        each.setblocking(True)
    return pair


class _Standby:
    """A shell that becomes the fallback server when it is sent a line. Most tasks never need one."""

    # It goes to the background, so that it is no child for the task to wait for.
    _SCRIPT = 'exec 3<&0 4<&1 >&2; { read -r _ <&4 && exec "$@" <&3 3<&- 4<&-; } &'

    def __init__(self, work: RunTry | RunCallback) -> None:
        (argv, env), (ours, theirs), (reading, self._signal) = _fallback_command(work), _socket_pair(), os.pipe()
        with theirs:
            streams = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, reading, 1)]
            command = ["sh", "-c", self._SCRIPT, "sh", *argv]
            os.waitpid(os.posix_spawn("/bin/sh", command, env, file_actions=streams, setpgroup=0), 0)
        os.close(reading)
        self._channel: Channel[Downward] = Channel(ours.detach(), decode_downward)

    def start(self) -> Channel[Downward]:
        # It may have been started already, by this process or by one that the task has forked.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._signal, b"\n")
        return self._channel
