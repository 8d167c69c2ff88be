"""Answers the messages of `log_protocol` on standard input, until that is closed."""

import contextlib
import io
import os
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from turnout import compat, extensions, settings
from turnout.core.task_requests import GetConnection
from turnout.runner.ipc import log_protocol
from turnout.runner.ipc.log_protocol import FilePart, Measure, Open, Read, Reply, Request, Upload
from turnout.runner.log_folder import stores
from turnout.sdk.runtime import client, secrets
from turnout.secrets.redaction import redact

_THREADS = 8


class _Folder:
    _store: stores.Store
    _hint = ""

    def answer(self, request: Request) -> Reply:
        try:
            match request:
                case Open():
                    self._open(request)
                    return Reply()
                case Upload(parts):
                    with ThreadPoolExecutor(_THREADS) as pool:
                        return Reply(failures=dict(filter(None, pool.map(self._upload, parts))))
                case Read(name, start, size):
                    return Reply(data=self._store.read(name, start, size))
                case Measure(name):
                    return Reply(size=self._store.size(name))
        # Each kind of storage has errors of its own.
        except Exception as error:
            return Reply(error=self._described(error), is_missing=isinstance(error, FileNotFoundError))

    def _open(self, request: Open) -> None:
        client.connect(lambda asked: request.stored if asked == GetConnection(request.conn_id) else None)
        if request.conn_id and not secrets.find_connection(request.conn_id):
            # Providers then use the machine's credentials, and teams count on that with aws_default.
            self._hint = f" There is no connection {request.conn_id!r}, which [logging] remote_log_conn_id names."
        self._store = stores.connect(request.url, request.conn_id)

    def _upload(self, part: FilePart) -> tuple[str, str] | None:
        try:
            with open(part.path, "rb") as file:
                file.seek(part.start)
                self._store.write(part.name, io.BufferedReader(stores.Slice(file, part.size)))
        except Exception as error:
            return part.name, self._described(error)
        return None

    def _described(self, error: Exception) -> str:
        return str(redact(f"{type(error).__name__}: {str(error).rstrip('.')}.")) + self._hint


def _serve() -> None:
    compat.install()
    extensions.extend_path(str(settings.path("core", "dags_folder")))
    folder, caller = _Folder(), Connection(os.dup(0))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            caller.send_bytes(log_protocol.encode(folder.answer(log_protocol.decode_request(caller.recv_bytes()))))


if __name__ == "__main__":
    _serve()
