"""The script's half of dag.test(). The script server drives the run, and its tasks descend from the script."""

import contextlib
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from typing import NoReturn, TextIO

from turnout.core.records import RunRecord
from turnout.runner import fork_server
from turnout.runner.forking.children import flush_streams
from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.script_protocol import Interrupt, Printed, Reply, RunDag
from turnout.runner.script import server_connection
from turnout.runner.script.server_connection import Connection
from turnout.sdk.definition.dag import DAG


def run(dag: DAG, work: RunDag) -> RunRecord:
    stream, sockets = sys.stdout, deque[int]()
    with _reaping() as fork_servers, server_connection.connection() as connection:
        connection.begin(work)
        with _passing_on_signals(connection):
            while True:
                while not connection.inbox:
                    connection.read(sockets)
                if isinstance(message := connection.inbox.popleft(), Reply):
                    break
                if isinstance(message, Printed):
                    _show(message.text, stream)
                else:
                    fork_servers.append(_fork_with(dag, sockets.popleft(), connection))
    record: RunRecord = server_connection.value_of(message, RunRecord)
    return record


def _show(text: str, stream: TextIO) -> None:
    """The run must go on if the stream lacks a character, or if the reader has closed the pipe, as `head` does."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with contextlib.suppress(OSError):
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)


@contextlib.contextmanager
def _reaping() -> Iterator[list[int]]:
    children: list[int] = []
    try:
        yield children
    finally:
        for pid in children:
            os.waitpid(pid, 0)


@contextlib.contextmanager
def _passing_on_signals(connection: Connection) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        connection.send(Interrupt(number))

    # Under nohup, a hang-up is not meant for us.
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    before = {each: signal.signal(each, pass_on) for each in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        try:
            yield
        finally:
            for each, handler in before.items():
                signal.signal(each, handler)
    except Closed:
        # There was no run to stop yet, so the signal has ended the server's process, and now has its usual effect here.
        for number in received[:1]:
            signal.raise_signal(number)
        raise


def _fork_with(dag: DAG, descriptor: int, connection: Connection) -> int:
    """The fork server is a copy of this process, so tasks see the DAG as it is in memory, with a test's patches."""
    flush_streams()
    if (pid := os.fork()) == 0:
        connection.close()
        _become_fork_server(descriptor, dag)
    os.close(descriptor)
    return pid


def _become_fork_server(descriptor: int, dag: DAG) -> NoReturn:
    os.setsid()
    server_connection.let_go()
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    fork_server.main(descriptor, dag)
