"""Hearing of changes to DAG files and plugins."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import watchfiles

from turnout import settings

_STEP_MS = 200
_RESTART_SECONDS = 5


@contextlib.contextmanager
def watching(on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called in another thread."""
    stop = threading.Event()

    def watch() -> None:
        while not stop.is_set():
            folders = [settings.path("core", name) for name in ("dags_folder", "plugins_folder")]
            # A folder may be gone for a moment, or the system out of watches. The scheduler also looks by the clock.
            with contextlib.suppress(OSError, RuntimeError):
                present = [folder for folder in folders if folder.exists()]
                for _ in watchfiles.watch(
                    *present, step=_STEP_MS, debounce=4 * _STEP_MS, stop_event=stop, ignore_permission_denied=True
                ):
                    on_change()
            stop.wait(_RESTART_SECONDS)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # Python aborts if it exits while a thread is inside the watcher's Rust code.
        thread.join()
