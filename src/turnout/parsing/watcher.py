"""Watching DAG files, plugins and policies for changes."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import watchfiles

from turnout import dag_folder, extensions
from turnout.core.records import Stamp
from turnout.dag_sources import DagSource

_STEP_MS = 200
_CHECK_MS = 1000


class Watcher:
    """`on_change` is called in another thread."""

    def __init__(self, sources: list[DagSource], on_change: Callable[[], object]) -> None:
        self._folders = [
            *(source.root for source in sources),
            extensions.plugins_folder(),
            *extensions.config_folders(),
        ]
        self._on_change, self._stop = on_change, threading.Event()
        # By DAG file, what its import has used outside those folders.
        self._outside: dict[str, list[Stamp]] = {}
        self._noticed: dict[Stamp, Stamp] = {}

    def include(self, path: str, stamps: Iterable[Stamp]) -> None:
        """Also watches what the import of the file at `path` has used, such as a factory's YAML in another folder."""
        watched = tuple(os.path.join(folder, "") for folder in self._folders)
        self._outside[path] = [each for each in stamps if not f"{each.path}/".startswith(watched)]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        thread = threading.Thread(target=self._keep_watching, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            # Python aborts if it exits while a thread is inside the watcher's Rust code.
            thread.join()

    def _keep_watching(self) -> None:
        while not self._stop.is_set():
            try:
                self._watch()
            except (OSError, RuntimeError):
                # A folder may be gone for a moment, or the system out of watches. The scheduler also polls.
                self._stop.wait(_CHECK_MS / 1000)

    def _watch(self) -> None:
        """Returns when a folder is made or replaced, as git-sync does by moving a link."""
        watched = _identities(self._folders)
        batches = watchfiles.watch(
            *watched,
            step=_STEP_MS,
            debounce=4 * _STEP_MS,
            stop_event=self._stop,
            rust_timeout=_CHECK_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        for number, changes in enumerate(batches):
            # A change from before the watch began would otherwise be missed.
            if changes or number == 0 or self._has_changed_outside():
                self._on_change()
            if _identities(self._folders) != watched:
                return

    def _has_changed_outside(self) -> bool:
        stamps = {each for used in self._outside.copy().values() for each in used}
        before, self._noticed = self._noticed, {each: dag_folder.stamp(each.path) for each in stamps}
        return any(now != before.get(each, each) for each, now in self._noticed.items())


def _identities(folders: list[Path]) -> dict[Path, int]:
    return {folder: folder.stat().st_ino for folder in folders if folder.exists()}
