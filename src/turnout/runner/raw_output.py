"""Masks what bypasses `print` and `logging`, such as the output of a child process.

A task writes straight to its log until it is given a secret. From then on, its output goes through `relay.py`.
"""

import contextlib
import logging
import os
import socket
import sys

from turnout.secrets import masking

_PROGRAM = os.path.join(os.path.dirname(__file__), "relay.py")
_PATIENCE_SECONDS = 10

_log: int | None = None
_relay: socket.socket | None = None
_sent: frozenset[str] = frozenset()


def guard(log: int) -> None:
    """Call it once standard output and standard error lead to the log."""
    global _log
    _log, masking.on_new_secret = log, _send_secrets
    if masking.known:
        _send_secrets()


def settle() -> None:
    """Waits until all output so far is in the log."""
    if _relay:
        with contextlib.suppress(OSError):
            _relay.sendall(b"\n")
            _relay.recv(1)


def _send_secrets() -> None:
    global _relay, _sent
    fresh, _sent = masking.known - _sent, masking.known
    try:
        _relay = _relay or _start()
        _relay.sendall("".join(f"{each.encode(errors='backslashreplace').hex()}\n" for each in fresh).encode())
    except OSError as error:
        masking.on_new_secret = None
        logging.getLogger("airflow.task").warning("The output of child processes will not be masked: %s", error)


def _start() -> socket.socket:
    assert _log is not None
    # User code may have sent one of the two elsewhere.
    standard = [descriptor for descriptor in (1, 2) if os.path.sameopenfile(descriptor, _log)]
    (ours, theirs), (reading, writing) = socket.socketpair(), os.pipe()
    try:
        theirs.setblocking(True)
        ours.settimeout(_PATIENCE_SECONDS)
        # The shell exits at once. So the relay is no child for the task to wait for, and is not stopped with its group.
        command = ["sh", "-c", '{ "$@" <&3 3<&- & } 3<&0', "sh", sys.executable, "-BIS", _PROGRAM]
        streams = [(os.POSIX_SPAWN_DUP2, each, place) for place, each in enumerate((reading, _log, theirs.fileno()))]
        shell = os.posix_spawn("/bin/sh", command, os.environ, file_actions=streams, setpgroup=0)
        with contextlib.suppress(ChildProcessError):
            if os.waitpid(shell, 0)[1]:
                raise OSError("no process can be started")
        for descriptor in standard:
            os.dup2(writing, descriptor)
        return ours
    finally:
        theirs.close()
        os.close(reading)
        os.close(writing)
