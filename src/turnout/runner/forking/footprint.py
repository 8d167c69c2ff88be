"""What importing a DAG file did besides defining DAGs, and so whether its tasks can be forked from that import."""

import contextlib
import fcntl
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from turnout import settings
from turnout.core.records import Stamp
from turnout.core.task_requests import ApiRequest, GetVariable
from turnout.runner.forking.calls import Calls
from turnout.runner.forking.file_uses import FileUses
from turnout.runner.libraries import entropy
from turnout.sdk.runtime import client


class Footprint:
    """Records what one import does."""

    def __init__(self, root: str) -> None:
        self.files, self.calls = FileUses(root), Calls()
        self._descriptors = _descriptors()
        self._draws = entropy.Draws()
        self._has_asked_for_more = False
        self._streams = sys.stdin, sys.stdout, sys.stderr

    @contextlib.contextmanager
    def watching(self, handler: Callable[[ApiRequest], object]) -> Iterator[None]:
        def noting(request: ApiRequest) -> object:
            # The supervisor looks at the Variables again before each try.
            self._has_asked_for_more |= not isinstance(request, GetVariable)
            return handler(request)

        with self.files.watching(), entropy.watching() as self._draws, client.connected(noting):
            yield
        entropy.adopt(self._draws.reseeders.values(), reseeding=False)

    def why_run_again(self, stamps: Iterable[Stamp]) -> str | None:
        """The reason why each try must import the file itself, or None if none could tell that it did not."""
        if settings.flag("turnout", "import_per_task"):
            return "[turnout] import_per_task is set"
        if sys.platform == "darwin":
            return "forking after an import is not safe on macOS"
        if self._has_asked_for_more:
            return "its top level reads a connection, or uses the database"
        if deed := self.files.deed(stamps) or self.calls.deed():
            return f"its top level {deed}"
        if self._streams != (sys.stdin, sys.stdout, sys.stderr):
            return "its top level replaces a standard stream"
        if self._draws.kept_by:
            return f"{self._draws.kept_by} keeps something random"
        return self.left_behind()

    def left_behind(self) -> str | None:
        if threading.active_count() > 1 or _has_native_threads():
            return "its import leaves a thread running"
        if any(map(_is_shared_state, _descriptors() - self._descriptors)):
            return "its import leaves a connection or a file open"
        return None


def _descriptors() -> set[int]:
    # The listing includes its own descriptor, which is closed by the time that it is checked.
    return {int(name) for name in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{name}")}


def _is_shared_state(descriptor: int) -> bool:
    """Tasks can share a device or an append-only file. Any other descriptor has a position or a peer."""
    return not (stat.S_ISCHR(os.fstat(descriptor).st_mode) or fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def _has_native_threads() -> bool:
    def others() -> bool:
        # jemalloc's background thread is designed to survive a fork.
        names = [_thread_name(thread) for thread in Path("/proc/self/task").glob("*")]
        return sum(name not in (None, "jemalloc_bg_thd") for name in names) > 1

    if not others():
        return False
    # Libraries that support forking, such as NumPy's OpenBLAS, stop their threads at the first fork.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return others()


def _thread_name(thread: Path) -> str | None:
    try:
        return (thread / "comm").read_text().strip()
    except OSError:
        # The thread has just ended.
        return None
