"""What importing a DAG file did besides defining DAGs: the files that it read, and what it left running or open."""

import fcntl
import os
import stat
import sys
import threading
from pathlib import Path

from turnout import settings
from turnout.core.records import DagFile
from turnout.runner.forking.file_uses import FileUses


class Footprint:
    """Records what one import does, by comparing the process before and after it."""

    def __init__(self, root: str) -> None:
        self.files = FileUses(root)
        self._descriptors = _descriptors()

    def unforkable(self, file: DagFile) -> str | None:
        """Returns the reason why each task must import the file itself, or None if tasks can be forked."""
        if settings.flag("turnout", "import_per_task"):
            return "[turnout] import_per_task is set"
        if sys.platform == "darwin":
            return "forking after an import is not safe on macOS"
        if _seeds_at_top_level(file):
            return "it seeds a random generator, and a forked task would get a new seed"
        return self.left_behind()

    def left_behind(self) -> str | None:
        if threading.active_count() > 1 or _has_native_threads():
            return "its import leaves a thread running"
        if any(map(_is_shared_state, _descriptors() - self._descriptors)):
            return "its import leaves a connection or a file open"
        return None


def _seeds_at_top_level(file: DagFile) -> bool:
    return "seed(" in file.text and "seed" in compile(file.text, file.path, "exec", dont_inherit=True).co_names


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
