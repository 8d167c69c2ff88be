"""The owners of runs: whether one is alive, and waking it.

On SQLite an owner is alive while it reads its pipe in the home, and on PostgreSQL while it holds its lease.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from turnout import settings
from turnout.control import pipes
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER, Owner
from turnout.processes.loop import Loop
from turnout.store.db import address

_HEARTBEAT_SECONDS = 10
SILENT_SECONDS = 60


def new_name(kind: str) -> str:
    return Owner(kind, f"{os.getpid()}-{os.urandom(4).hex()}").name


def is_alive(owner: str) -> bool:
    """The name SCHEDULER means any scheduler."""
    if not address.postgres_url():
        return pipes.write(owner, b"")
    from turnout.control import notify

    return notify.is_alive(owner)


def is_scheduler_healthy() -> bool:
    """Alive, and not frozen. A frozen one loses its lease on PostgreSQL, but keeps its pipe and its runs on SQLite."""
    if not is_alive(SCHEDULER):
        return False
    with contextlib.suppress(OSError):
        return bool(address.postgres_url()) or time.time() - _lock_file().stat().st_mtime < SILENT_SECONDS
    return True


def keep_heartbeat(loop: Loop) -> None:
    """It runs in the loop, so that the heartbeat stops if the loop hangs."""
    if not address.postgres_url():
        with contextlib.suppress(OSError):
            os.utime(_lock_file())
        loop.call_later(_HEARTBEAT_SECONDS, lambda: keep_heartbeat(loop))


def wake(owner: str) -> bool:
    """False if the owner is not alive."""
    if not address.postgres_url():
        return pipes.write(owner, b".")
    from turnout.control import notify

    return notify.wake(owner)


@contextlib.contextmanager
def only_scheduler() -> Iterator[Callable[[], None]]:
    """On SQLite, refuses a second scheduler. Yields a function that records our pid, to call after daemonizing."""
    if address.postgres_url():
        yield lambda: None
        return
    settings.made_home()
    with open(_lock_file(), "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise UserError(
                f"A scheduler is already running for {settings.home()}, as process {lock.read().strip()}. "
                "On SQLite there can be only one: stop it, or give this one its own TURNOUT_HOME."
            ) from None
        lock.truncate(0)
        yield lambda: print(os.getpid(), file=lock, flush=True)


def _lock_file() -> Path:
    return settings.home() / "scheduler.lock"
