"""Listening on a port, and serving until a signal."""

import ipaddress
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from turnout.core.errors import UserError
from turnout.web import app, base_url
from turnout.web.app_state import AppState

_GRACE_SECONDS = 5


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=1024)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UserError(f"The server cannot listen on {host}, port {port}: {cause}. See --host and --port.") from None
    # Accepted connections inherit this. Without it, a reply in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if ipaddress.ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}{base_url.prefix()}"


def is_on_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


class Server(uvicorn.Server):
    def __init__(self, *, proxy_headers: bool = False) -> None:
        self._shared = AppState()
        config = uvicorn.Config(
            app.create(self._shared),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            proxy_headers=proxy_headers,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)

    def stop(self) -> None:
        """It may be called from any thread."""
        self._shared.is_stopping = self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own handler would raise the signal again afterwards, and the caller could not clean up.
        self.stop()

    def serve_on(self, listener: socket.socket, announce: Callable[[], object]) -> None:
        """A client that connects after the announcement, but before the loop starts, waits in the socket's backlog."""
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if each is not signal.SIGHUP or signal.getsignal(each) is not signal.SIG_IGN:
                signal.signal(each, self.handle_exit)
        announce()
        try:
            self.run([listener])
        finally:
            self._shared.close()
