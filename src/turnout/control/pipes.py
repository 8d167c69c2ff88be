"""A named pipe in the home for each owner, on SQLite. Writing to it both finds and wakes the owner."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from turnout import settings
from turnout.processes.loop import Callback, Loop


def write(owner: str, message: bytes) -> bool:
    """False if nobody reads the pipe. An empty message wakes nobody."""
    try:
        pipe = os.open(_pipe(owner), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    # A full pipe has woken its reader already.
    with contextlib.suppress(BlockingIOError, BrokenPipeError):
        os.write(pipe, message)
    os.close(pipe)
    return True


@contextlib.contextmanager
def reading(owner: str, loop: Loop, on_wake: Callback) -> Iterator[None]:
    path = _pipe(owner)
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path)
    # Opened for writing too, or the pipe would read as ended whenever nobody is waking us.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    loop.watch(pipe, lambda: os.read(pipe, 2**16) and on_wake())
    try:
        yield
    finally:
        loop.unwatch(pipe)
        os.close(pipe)
        path.unlink(missing_ok=True)


def _pipe(owner: str) -> Path:
    return settings.home() / "owners" / owner
