"""What importing a DAG file did besides defining DAGs: the files that it read, and what it left running or open."""

import builtins
import contextlib
import fcntl
import io
import os
import stat
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnout import dag_folder, settings
from turnout.core.records import DagFile, Stamp
from turnout.sdk.definition.scope import OUR_FOLDER

_INSTALLED = (OUR_FOLDER, *(os.path.join(prefix, "lib", "python") for prefix in (sys.prefix, sys.base_prefix)))
_VOLATILE = ("/dev/", "/proc/", "/sys/")


class Footprint:
    """Records what one import does, by comparing the process before and after it."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._descriptors = _descriptors()
        self._opened: set[str] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        # An audit hook would see more, but it cannot be removed, and would slow every task.
        real_open, opened = builtins.open, self._opened

        def noting_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            if builtins.open is noting_open and isinstance(file, str | Path) and mode in ("r", "rb", "rt"):
                opened.add(os.path.abspath(file))
            return real_open(file, mode, *args, **kwargs)

        builtins.open = io.open = noting_open
        try:
            yield
        finally:
            builtins.open = io.open = real_open

    def files_read(self, root: str, error: BaseException | None) -> tuple[Stamp, ...]:
        modules = [module for name, module in list(sys.modules.items()) if name not in self._modules]
        paths = self._opened | {getattr(module, "__dict__", {}).get("__file__") for module in modules}
        # A DAG factory reads every config file in a folder, so a new file in that folder must count as a change.
        configs = [Path(path) for path in self._opened if not path.endswith(".py")]
        paths |= {str(folder) for config in configs for folder in config.parents if folder.is_relative_to(root)}
        if error:
            # A module that failed to import is not in sys.modules, but fixing it must count as a change.
            import traceback

            paths |= {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
            paths.add(getattr(error, "filename", None))
        own = [path for path in paths if isinstance(path, str) and os.path.isabs(path)]
        return tuple(dag_folder.stamp(path) for path in sorted(own) if not path.startswith(_INSTALLED + _VOLATILE))

    def unforkable(self, file: DagFile) -> str | None:
        """Returns the reason why each task must import the file itself, or None if tasks can be forked."""
        if settings.flag("turnout", "import_per_task"):
            return "[turnout] import_per_task is set"
        if sys.platform == "darwin":
            return "forking after an import is not safe on macOS"
        if _seeds_at_top_level(file):
            return "it seeds a random generator, and a forked task would get a new seed"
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
