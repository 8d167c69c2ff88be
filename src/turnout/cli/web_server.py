"""What `standalone` and `api-server` share. The web server is imported only when one of them runs."""

import logging
import socket
from pathlib import Path

import click

from turnout import settings
from turnout.cli import daemon
from turnout.cli.render import output

host = click.option("-H", "--host", "--hostname", help="The address to listen on. By default, [api] host.")
port = click.option("-p", "--port", type=click.IntRange(0, 65535), help="By default, [api] port. 0 takes any free one.")


def listen(host: str | None, port: int | None) -> socket.socket:
    from turnout.web import server

    port = settings.integer("api", "port") if port is None else port
    listener = server.listen(host or settings.text("api", "host"), port)
    if not server.is_on_loopback(listener):
        output.note("Other machines can reach this server, and it speaks plain HTTP. Put a proxy with TLS before it.")
    return listener


def log_to(file: Path | None) -> None:
    daemon.log_to(file, {"turnout.web": settings.log_level(), "uvicorn": logging.WARNING})


def announce(text: str) -> None:
    daemon.announce(logging.getLogger("turnout.web"), text)
