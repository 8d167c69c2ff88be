"""The server's half of dag.test(). It drives the run, with a fork server that is a copy of the script."""

import io
import json
import os
import signal
import socket
import threading
from typing import TextIO, cast

from turnout.control.run_request import RunRequest
from turnout.core.records import RunRecord, date_of
from turnout.dag_sources import DagSource
from turnout.operations.dags import loader
from turnout.operations.runs import foreground
from turnout.operations.runs.console import Console
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.channel import Channel
from turnout.runner.ipc.script_protocol import FromScript, Interrupt, Printed, RunDag, WantsForkServer
from turnout.store import runs
from turnout.store.db.database import Database


class _Script(io.TextIOBase):
    """What is written here goes to the script's sys.stdout, where a test can capture it."""

    def __init__(self, channel: Channel[FromScript], *, is_terminal: bool) -> None:
        self._channel, self._is_terminal = channel, is_terminal
        # The console writes from a thread of its own.
        self._lock = threading.Lock()

    def isatty(self) -> bool:
        return self._is_terminal

    def write(self, text: str) -> int:
        with self._lock:
            self._channel.send(Printed(text.encode(errors="backslashreplace").decode()))
        return len(text)

    def fork(self, source: DagSource, ours: socket.socket, theirs: socket.socket) -> None:
        with self._lock:
            self._channel.queue(WantsForkServer(), theirs.detach())
            self._channel.flush()


def run(request: RunDag, channel: Channel[FromScript]) -> RunRecord:
    script = _Script(channel, is_terminal=request.is_terminal)

    def take_signals() -> None:
        while channel.inbox:
            if isinstance(message := channel.inbox.popleft(), Interrupt):
                signal.raise_signal(message.signal)

    def read() -> None:
        """Raises Closed if the script has gone, which ends this process."""
        channel.read()
        take_signals()

    take_signals()
    with Workspace(script.fork) as workspace:
        # The loop closes what it watches, and the connection outlives it.
        workspace.loop.watch(os.dup(channel.descriptor), read)
        graph = loader.finish_loading(workspace, loader.begin_loading(workspace, request.file), request.dag_id)
        new_run = RunRequest(json.loads(request.conf), date_of(_date(workspace.db, request)), triggered_by="test")
        with Console(cast(TextIO, script)) as console:
            finished = foreground.run(workspace, graph, request.file, new_run, console, request.marked.__contains__)
    console.summarize(finished)
    return finished.record


def _date(db: Database, request: RunDag) -> float:
    if request.logical_date is not None:
        return request.logical_date
    whole_seconds = request.now // 1
    return request.now if runs.find(db, request.dag_id, at=whole_seconds, limit=1) else whole_seconds
