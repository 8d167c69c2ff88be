"""A try's log: `logging` and print() become timestamped lines, and all other output goes to the same file."""

import contextlib
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import BinaryIO, TextIO

from turnout import settings
from turnout.runner import raw_output
from turnout.sdk.runtime import tracebacks
from turnout.secrets.masking import masked

_STDOUT, _STDERR = 1, 2
_LONGEST_LINE = _MOST_OUTSIDE_A_LOG = 2**20
_FULL = "The log has reached [turnout] max_log_bytes. Further output is dropped."

# The trigger process serves many tasks, and sets this to the log of the one whose trigger is running.
current_log: ContextVar[str | None] = ContextVar("current_log", default=None)


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())


def _line(level: str, place: str, text: str) -> str:
    return f"[{_now()}] {{{place}}} {level} - {masked(text)}\n"


class _Sink:
    """Writes log lines to standard error, which in a task's process is its log file, up to a size limit."""

    def __init__(self) -> None:
        self.room = self.limit = sys.maxsize
        self.when_full = _FULL

    def write(self, level: str, place: str, text: str) -> None:
        if self.room < 0:
            return
        data = _line(level, place, text).encode(errors="backslashreplace")
        self.room -= len(data)
        if self.room < 0:
            data = f"[{_now()}] {self.when_full}\n".encode()
        # A full disk loses the task's log, but must not fail the task.
        with contextlib.suppress(OSError):
            if path := current_log.get():
                with open(path, "ab") as log:
                    if (room := self.limit - log.tell()) >= 0:
                        log.write(data if len(data) <= room else data[:room] + f"\n{_FULL}\n".encode())
            else:
                os.write(_STDERR, data)


_sink = _Sink()


class _Handler(logging.Handler):
    def __init__(self, write: Callable[[str, str, str], object] = _sink.write) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = record.getMessage()
            if record.exc_info and record.exc_info[1]:
                text += "\n" + tracebacks.formatted(record.exc_info[1])
            self._write(record.levelname, f"{record.filename}:{record.lineno}", text)
        except Exception:
            self.handleError(record)


class _Printed(io.TextIOBase):
    """Replaces sys.stdout or sys.stderr, and turns each printed line into a log line."""

    encoding = "utf-8"
    errors = "backslashreplace"

    def __init__(self, level: str, descriptor: int) -> None:
        self._level = level
        self._descriptor = descriptor
        self._unfinished = io.StringIO()
        self._place = ""

    @property
    def buffer(self) -> BinaryIO:
        return open(self._descriptor, "wb", buffering=0, closefd=False)

    def fileno(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def reconfigure(self, **_: object) -> None:
        """Scripts call this to get UTF-8 and unbuffered output, which they have already."""

    def write(self, text: str) -> int:
        if _sink.room < 0:
            return len(text)
        caller = sys._getframe(1)
        self._place = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
        *lines, rest = text.split("\n")
        for line in lines:
            self._end_line(line)
        if self._unfinished.write(rest) and self._unfinished.tell() > _LONGEST_LINE:
            self.flush()
        return len(text)

    def flush(self) -> None:
        if self._unfinished.tell():
            self._end_line("")

    def _end_line(self, ending: str) -> None:
        line, self._unfinished = self._unfinished.getvalue() + ending, io.StringIO()
        _sink.write(self._level, self._place, line)


def configure() -> None:
    """Must run before any DAG file is imported, so that the file's logging.basicConfig() adds no second handler."""
    logging.basicConfig(handlers=[_Handler()], level=settings.log_level(), force=True)
    _sink.limit = settings.integer("turnout", "max_log_bytes")


@contextlib.contextmanager
def to_standard_output() -> Iterator[None]:
    """Prints the log of a task that runs inside a test, as Airflow does, since tests read it with capsys."""
    stream = sys.stdout
    logging.root.addHandler(handler := _Handler(lambda *parts: stream.write(_line(*parts))))
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


_PRINTED = _Printed("INFO", _STDOUT), _Printed("WARNING", _STDERR)
_REDIRECTIONS = [
    (vars(real), printed.write)
    for real, printed in zip((sys.__stdout__, sys.__stderr__), _PRINTED, strict=True)
    if real
]


def capture_prints() -> None:
    """A handler that was made before the fork has the real stream, so that leads here too."""
    sys.stdout, sys.stderr = _PRINTED
    for stream, write in _REDIRECTIONS:
        stream["write"] = write


def release_prints(stdout: TextIO, stderr: TextIO) -> None:
    sys.stdout, sys.stderr = stdout, stderr
    for stream, _ in _REDIRECTIONS:
        del stream["write"]


@contextlib.contextmanager
def capped(whose: str) -> Iterator[None]:
    """For code that has no log of its own, and could fill the disk through the scheduler's by printing in a loop."""

    def write(stream_write: Callable[[str], int], text: str) -> int:
        if _sink.room >= 0:
            _sink.room -= len(text)
            stream_write(text if _sink.room >= 0 else f"\n{_sink.when_full}\n")
        return len(text)

    streams, room = {each for each in (sys.stdout, sys.stderr) if isinstance(each, io.TextIOWrapper)}, _sink.room
    _sink.room, _sink.when_full = _MOST_OUTSIDE_A_LOG, f"{whose} has printed 1 MiB. Further output is dropped."
    # The streams stay the same objects, since an import may keep them.
    for stream in streams:
        vars(stream)["write"] = partial(write, stream.write)
    try:
        yield
    finally:
        _sink.room, _sink.when_full = room, _FULL
        for stream in streams:
            del vars(stream)["write"]


def note(text: str) -> None:
    """Logs a line that every task writes. Using `logging` for it would make a small task a tenth slower."""
    if logging.root.level <= logging.INFO:
        _sink.write("INFO", "turnout", text)


def redirect(path: str) -> int:
    """Sends all output of this process and its children to the file, and returns a descriptor of it."""
    folder = path.rpartition(os.sep)[0]
    try:
        os.mkdir(folder)
    except OSError:
        os.makedirs(folder, exist_ok=True)
    log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log, _STDOUT)
    os.dup2(log, _STDERR)
    capture_prints()
    _sink.room = _sink.limit
    # The fork server warms up with no log, and its children must not inherit a guard.
    if path != os.devnull:
        raw_output.guard(log)
    return log


def uncap() -> None:
    _sink.room = sys.maxsize


def reopen() -> None:
    """Lets a log that has reached its size limit take the lines that say how the try ended."""
    _sink.room = max(_sink.room, _LONGEST_LINE)
