"""Watching DAG files, plugins and policies for changes."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from turnout import extensions
from turnout.dag_sources import DagSource

_STEP_MS = 200
_CHECK_MS = 1000


@contextlib.contextmanager
def watching(sources: list[DagSource], on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called in another thread."""
    stop = threading.Event()
    folders = [*(source.root for source in sources), extensions.plugins_folder(), *extensions.config_folders()]

    def keep_watching() -> None:
        while not stop.is_set():
            try:
                _watch(folders, on_change, stop)
            except (OSError, RuntimeError):
                # A folder may be gone for a moment, or the system out of watches. The scheduler also polls.
                stop.wait(_CHECK_MS / 1000)

    thread = threading.Thread(target=keep_watching, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # Python aborts if it exits while a thread is inside the watcher's Rust code.
        thread.join()


def _watch(folders: list[Path], on_change: Callable[[], object], stop: threading.Event) -> None:
    """Returns when a folder is made or replaced, as git-sync does by moving a link."""
    watched = _identities(folders)
    batches = watchfiles.watch(
        *watched,
        step=_STEP_MS,
        debounce=4 * _STEP_MS,
        stop_event=stop,
        rust_timeout=_CHECK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for number, changes in enumerate(batches):
        # A change from before the watch began would otherwise be missed.
        if changes or number == 0:
            on_change()
        if _identities(folders) != watched:
            return


def _identities(folders: list[Path]) -> dict[Path, int]:
    return {folder: folder.stat().st_ino for folder in folders if folder.exists()}
