"""A script's connections to its script server, which starts at the first call and exits when the script does.

The server forks a process for each connection. A connection carries one call at a time and is then kept for the next,
so threads and forked children never wait for each other.
"""

# Test suites replace socket.socket to forbid the network, and our own sockets must still work.
import _socket
import contextlib
import os
import select
import socket
import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from turnout import interpreters, settings
from turnout.core.errors import AlreadyExists, UserError
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.script_protocol import Call, Reply, ScriptRequest, Surroundings, ToScript, decode_to_script

_MODULE = "turnout.operations.scripts.server"


class Connection(Channel[ToScript]):
    surroundings: Surroundings | None = None

    def begin(self, request: ScriptRequest) -> None:
        if (now := _surroundings()) != self.surroundings:
            self.surroundings = now
            self.queue(now)
        self.send(Call(request))

    @property
    def has_closed(self) -> bool:
        """Between calls, the only thing to read is the end."""
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        return bool(poller.poll(0))


class _Server:
    def __init__(self) -> None:
        self.idle: list[Connection] = []
        self._lock = threading.Lock()
        # The socket over which new connections are handed to the server. Forked children share it.
        self._door: int | None = None

    def connect(self) -> Connection:
        with self._lock:
            while self.idle:
                if not (kept := self.idle.pop()).has_closed:
                    return kept
                kept.close()
            ours, theirs = _socket_pair()
            try:
                self._hand_over(theirs)
            except ConnectionError:
                self.let_go()
                self._hand_over(theirs)
            finally:
                os.close(theirs)
            return Connection(ours, decode_to_script)

    def let_go(self) -> None:
        """The server exits once every process has done this, or has exited."""
        if self._door is not None:
            os.close(self._door)
            self._door = None

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        while self.idle:
            self.idle.pop().close()

    def _hand_over(self, descriptor: int) -> None:
        if self._door is None:
            self._door = _start()
        with contextlib.closing(_socket.socket(fileno=os.dup(self._door))) as door:
            door.setblocking(True)
            socket.send_fds(door, [b"."], [descriptor])  # type: ignore[arg-type]


_server = _Server()
os.register_at_fork(after_in_child=_server.after_fork)
let_go = _server.let_go


def call(request: ScriptRequest, response_type: Any = Any) -> Any:
    """Raises UserError if the server refuses."""
    with connection() as own:
        own.begin(request)
        reply = own.receive()
    assert isinstance(reply, Reply)
    return value_of(reply, response_type)


def value_of(reply: Reply, response_type: Any) -> Any:
    if reply.error is not None:
        raise (AlreadyExists if reply.is_duplicate else UserError)(reply.error)
    return msgspec.convert(reply.value, response_type)


@contextlib.contextmanager
def connection() -> Iterator[Connection]:
    own = _server.connect()
    try:
        yield own
    except BaseException as error:
        # After Ctrl-C or a timeout the reply may still come, and no later call must take it for its own.
        own.close()
        if isinstance(error, Closed):
            raise UserError("Turnout's script server has ended. If it said why, that is on standard error.") from None
        raise
    _server.idle.append(own)


def _start() -> int:
    ours, theirs = _socket_pair()
    try:
        command = interpreters.server_command(_MODULE)
        streams = [(os.POSIX_SPAWN_DUP2, theirs, 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
        # It has a process group of its own, so that Ctrl-C reaches only the script.
        os.posix_spawn(command.argv[0], *command, file_actions=streams, setpgroup=0, setsigmask=())
    finally:
        os.close(theirs)
    return ours


def _socket_pair() -> tuple[int, int]:
    ours, theirs = _socket.socketpair()
    # User code may have set a default timeout, which makes new sockets non-blocking.
    ours.setblocking(True)
    theirs.setblocking(True)
    return ours.detach(), theirs.detach()


def _surroundings() -> Surroundings:
    try:
        folder = os.getcwdb()
    except FileNotFoundError:
        folder = None
    variables = interpreters.server_command(_MODULE).env
    environment = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    return Surroundings(environment, folder, [(*name, value) for name, value in settings.in_config_file().items()])
