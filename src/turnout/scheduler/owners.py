"""Who is driving a run. Each owner reads a named pipe in the home, so one attempt to write both finds and wakes it."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from turnout import settings
from turnout.core.errors import Refusal
from turnout.core.records import SCHEDULER
from turnout.scheduler.loop import Loop

__all__ = ["SCHEDULER", "is_alive", "new_name", "only_scheduler", "serving_as", "wake"]


def new_name(kind: str) -> str:
    return f"{kind}-{os.getpid()}-{os.urandom(4).hex()}"


def is_alive(owner: str) -> bool:
    return _knock(owner, b"")


def wake(owner: str) -> bool:
    """False if the owner is not alive."""
    return _knock(owner, b".")


def _knock(owner: str, message: bytes) -> bool:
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
def serving_as(owner: str, loop: Loop, on_wake: Callable[[], object]) -> Iterator[None]:
    path = _pipe(owner)
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path)
    # Also for writing, or the pipe would read as ended whenever nobody is waking us.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    loop.watch(pipe, lambda: os.read(pipe, 2**16) and on_wake())
    try:
        yield
    finally:
        loop.unwatch(pipe)
        os.close(pipe)
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def only_scheduler() -> Iterator[Callable[[], None]]:
    """Gives a function that notes which process holds the lock, for calling once that is settled."""
    with open(settings.made_home() / "scheduler.lock", "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Refusal(
                f"A scheduler is already running for {settings.home()}, as process {lock.read().strip()}. "
                "On SQLite there can be only one: stop it, or give this one its own TURNOUT_HOME."
            ) from None
        lock.truncate(0)
        yield lambda: print(os.getpid(), file=lock, flush=True)


def _pipe(owner: str) -> Path:
    return settings.home() / "owners" / owner
