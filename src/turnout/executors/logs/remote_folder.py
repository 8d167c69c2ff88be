"""A remote log folder. A process of its own talks to it, since that takes the team's providers and secrets backend."""

import atexit
import subprocess
import sys
import threading
import time
from functools import cache
from multiprocessing import Pipe

from turnout import interpreters, settings
from turnout.core.errors import NotFound, UserError, process_ending
from turnout.runner.ipc import log_protocol
from turnout.runner.ipc.log_protocol import FilePart, Measure, Open, Read, Reply, Request, Upload
from turnout.store import connections
from turnout.store.db.database import Database

_PATIENCE_SECONDS = 60
# An upload gets more time for its size.
_SLOWEST_BYTES_PER_SECOND = 2**17
# A new process finds the connection as it is by then.
_PROCESS_SECONDS = 300


class RemoteLogFolder:
    """Its methods wait for the store, and raise UserError. Any thread may call them."""

    def __init__(self, url: str, conn_id: str) -> None:
        self._url, self._conn_id = url, conn_id
        self._lock = threading.Lock()
        self._process: _Process | None = None

    def upload(self, parts: list[FilePart]) -> dict[str, str]:
        """Returns what went wrong, by the name of each part that is not in the folder."""
        seconds = _PATIENCE_SECONDS + sum(part.size for part in parts) / _SLOWEST_BYTES_PER_SECOND
        return self._ask(Upload(parts), seconds).failures

    def read(self, name: str, start: int, size: int) -> bytes:
        return self._ask(Read(name, start, size)).data if size > 0 else b""

    def size(self, name: str) -> int:
        return self._ask(Measure(name)).size

    def close(self) -> None:
        """A call that is waiting for the store then fails."""
        if process := self._process:
            process.kill()

    def _ask(self, request: Request, seconds: float = _PATIENCE_SECONDS) -> Reply:
        if not self._lock.acquire(timeout=_PATIENCE_SECONDS):
            raise UserError("It is still busy with an earlier request.")
        try:
            if not (self._process and self._process.is_fit):
                self._start()
            assert self._process is not None
            reply = self._process.ask(request, seconds)
            if reply.failures or (reply.error and not reply.is_missing):
                # Someone may be mending the connection.
                self.close()
        finally:
            self._lock.release()
        if reply.error:
            raise NotFound("There is no such file.") if reply.is_missing else UserError(reply.error)
        return reply

    def _start(self) -> None:
        """With a connection the team's interpreter comes first, and else the server's. Either may lack a package."""
        with Database() as db:
            opening = Open(self._url, self._conn_id, connections.get(db, self._conn_id) if self._conn_id else None)
        pythons, errors = [interpreters.default(), sys.executable], []
        for python in dict.fromkeys(pythons if self._conn_id else reversed(pythons)):
            self.close()
            self._process = _Process(python)
            if not (error := self._process.ask(opening, _PATIENCE_SECONDS).error):
                return
            errors.append(error)
        self.close()
        raise UserError(" ".join(dict.fromkeys(errors)))


class _Process:
    def __init__(self, python: str) -> None:
        argv, env = interpreters.runtime_command(python, "turnout.runner.log_folder.serve")
        self._socket, theirs = Pipe()
        self._expires_at = time.monotonic() + _PROCESS_SECONDS
        try:
            # What it prints must not become part of a command's output, and Ctrl-C must not cut an upload short.
            self._popen = subprocess.Popen(argv, env=env, stdin=theirs.fileno(), stdout=2, start_new_session=True)
        except OSError as error:
            raise UserError(f"{python} cannot be started: {error.strerror}.") from None
        finally:
            theirs.close()

    @property
    def is_fit(self) -> bool:
        return self._popen.poll() is None and time.monotonic() < self._expires_at

    def ask(self, request: Request, seconds: float) -> Reply:
        try:
            self._socket.send_bytes(log_protocol.encode(request))
            if self._socket.poll(seconds):
                return log_protocol.decode_reply(self._socket.recv_bytes())
        except (EOFError, OSError):
            raise UserError(f"The process that talks to it {process_ending(self._popen.wait())}.") from None
        self.kill()
        raise UserError("It gives no answer.")

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()


def for_uploads() -> RemoteLogFolder | None:
    if not settings.flag("logging", "remote_logging"):
        return None
    if not (url := settings.text("logging", "remote_base_log_folder")):
        raise UserError("[logging] remote_logging is on, so set remote_base_log_folder, such as s3://bucket/logs.")
    return RemoteLogFolder(url, settings.text("logging", "remote_log_conn_id"))


def for_reading(url: str) -> RemoteLogFolder:
    return _shared(url, settings.text("logging", "remote_log_conn_id"))


@cache
def _shared(url: str, conn_id: str) -> RemoteLogFolder:
    """Its process takes seconds to start, so all requests to a web server use the same."""
    folder = RemoteLogFolder(url, conn_id)
    atexit.register(folder.close)
    return folder
