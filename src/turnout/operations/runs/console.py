"""Showing a run as it goes: its logs, a line of progress on a terminal, and a table at the end."""

import codecs
import contextlib
import os
import queue
import shutil
import threading
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self, TextIO

import click

from turnout.analysis import summary
from turnout.analysis.wording import brief
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.scheduler.observer import Observer

_PERIOD_SECONDS = 0.05
# A task can write faster than a terminal can show. When the console lags this far, it skips to the log's end.
_MOST_BEHIND, _SHOWN_OF_FLOOD = 2**23, 2**14
_CLEAR_LINE = "\r\x1b[K"


class Finished(NamedTuple):
    """A run that has ended, with its tasks."""

    record: RunRecord
    instances: list[TaskInstanceRecord]


class _Tail:
    """Follows a growing log file, and puts a label before each line."""

    def __init__(self, path: str, label: str) -> None:
        self._path = path
        self._prefix = click.style(f"{label} | ", fg="cyan")
        self._offset = 0
        self._unfinished = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def read_new(self, *, is_closed: bool) -> str:
        with contextlib.suppress(OSError), open(self._path, "rb") as log:
            behind = os.fstat(log.fileno()).st_size - self._offset
            if behind > _MOST_BEHIND:
                self._unfinished = f"({behind - _SHOWN_OF_FLOOD:,} bytes are not shown here. See {self._path})\n"
                self._offset, behind = self._offset + behind - _SHOWN_OF_FLOOD, _SHOWN_OF_FLOOD
            log.seek(self._offset)
            data = log.read(max(behind, 0))
            self._offset += len(data)
            self._unfinished += self._decoder.decode(data)
        *lines, self._unfinished = self._unfinished.split("\n")
        if self._unfinished and (is_closed or len(self._unfinished) > _MOST_BEHIND):
            lines, self._unfinished = [*lines, self._unfinished], ""
        return "".join(f"{self._prefix}{line}\n" for line in lines)


class Console(Observer):
    """Output is written by a thread of its own, so a slow terminal or a full pipe never holds up the run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._events: queue.SimpleQueue[tuple[str, str | None] | str] = queue.SimpleQueue()
        self._tails: dict[str, _Tail] = {}
        self._open: Counter[str] = Counter()
        self._running: dict[TaskKey, None] = {}
        self._finished = 0
        self._progress = ""
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress = ""
        self._stop.set()
        self._thread.join()

    def log_opened(self, path: str, label: str) -> None:
        self._events.put((path, label))

    def log_closed(self, path: str) -> None:
        self._events.put((path, None))

    def trouble(self, message: str) -> None:
        self._events.put(click.style(message, fg="yellow") + "\n")

    def changed(self, record: RunRecord, run: RunStateMachine, changes: Sequence[Change]) -> None:
        for change in changes:
            if not change.key:
                continue
            self._finished += change.state.finished
            self._running.pop(change.key, None)
            if change.state is TaskState.RUNNING:
                self._running[change.key] = None
            elif change.state is TaskState.UP_FOR_RETRY:
                due_at = (instance := run.table.get(change.key)) and instance.due_at
                when = f" in {summary.duration(due_at - change.at)}" if due_at else ""
                self.trouble(
                    f"{change.key} is up_for_retry after try {change.try_number}{when}: {brief(change.reason)}"
                )
            elif isinstance(change.reason, reasons.GroupRetried):
                self._finished -= 1
                if change.key == change.reason.culprit:
                    self.trouble(brief(change.reason))
            elif isinstance(change.reason, reasons.Died | reasons.Overran | reasons.Lost | reasons.TimedOut):
                self.trouble(f"{change.key} failed: {brief(change.reason)}")
        if self._is_terminal:
            doing = f"running {listing([str(key) for key in self._running])}" if self._running else "waiting"
            self._progress = f"{self._finished:,} of {self._finished + run.table.unfinished:,} tasks done, {doing}"

    def summarize(self, finished: Finished) -> None:
        self._write(summary.table(finished.record, finished.instances))

    def _follow(self) -> None:
        shown = ""
        while True:
            is_last = self._stop.wait(_PERIOD_SECONDS)
            text, progress = self._new_output(), self._progress[: shutil.get_terminal_size().columns - 1]
            if text or progress != shown:
                self._write(f"{_CLEAR_LINE if shown else ''}{text}{progress}")
                shown = progress
            if is_last:
                return

    def _new_output(self) -> str:
        parts = []
        for _ in range(self._events.qsize()):
            event = self._events.get()
            if isinstance(event, str):
                parts += [*self._read_open_logs(), event]
            elif (label := event[1]) is not None:
                self._open[event[0]] += 1
                self._tails.setdefault(event[0], _Tail(event[0], label))
            else:
                self._open -= Counter([event[0]])
                parts.append(self._tails[event[0]].read_new(is_closed=True))
        return "".join([*parts, *self._read_open_logs()])

    def _read_open_logs(self) -> list[str]:
        return [self._tails[path].read_new(is_closed=False) for path in self._open]

    def _write(self, text: str) -> None:
        # The reader may have closed the pipe, as `head` does. The run must go on.
        with contextlib.suppress(OSError):
            click.echo(text, self._stream, nl=False, color=self._is_terminal)
