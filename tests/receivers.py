"""Servers on loopback that take what StatsD, OpenTelemetry and OpenLineage clients send."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class StatsD:
    def __init__(self):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        self._socket.bind(("127.0.0.1", 0))
        self.port, self.lines = self._socket.getsockname()[1], []
        self._thread = threading.Thread(target=self._receive)
        self._thread.start()

    def _receive(self):
        while data := self._socket.recv(2**16):
            self.lines += data.decode().splitlines()

    def values(self, name):
        """Each value that has been sent under the name, with its type, such as "1|c"."""
        return [line.partition(":")[2] for line in list(self.lines) if line.partition(":")[0] == name]

    def close(self):
        self._socket.sendto(b"", ("127.0.0.1", self.port))
        self._thread.join()
        self._socket.close()


@pytest.fixture
def statsd(turnout):
    with contextlib.closing(StatsD()) as server:
        turnout.set("metrics", "statsd_on", True)
        turnout.set("metrics", "statsd_host", "127.0.0.1")
        turnout.set("metrics", "statsd_port", server.port)
        yield server


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        (self.server.taken if status == 200 else self.server.refused).append((self.path, body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    """It keeps the path and body of each POST in `taken` or, unless its `status` is 200, in `refused`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.status, server.taken, server.refused, server.port = 200, [], [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()
