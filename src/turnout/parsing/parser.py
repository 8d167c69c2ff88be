"""Importing many DAG files, several at a time, each in a process of its own."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from turnout import dag_folder, extensions, settings
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Stamp
from turnout.processes.dag_processes import DagProcess, DagProcessPool
from turnout.runner.ipc.protocol import Loaded

# A file that takes longer makes room for another, so one that hangs delays no other.
_PATIENCE_SECONDS = 1.0
# Up to this many times [dag_processor] parsing_processes.
_MOST_OVERBOOKED = 4
# Nothing tells when an import stops computing and starts to wait.
_LOOK_AGAIN_SECONDS = 0.1


class ParseResult(NamedTuple):
    # Taken before the file was read, so that a change in between shows as a change.
    stamp: Stamp
    file: DagFile
    loaded: Loaded
    variables: tuple[str, ...] = ()
    seconds: float = 0.0


class DagParser:
    def __init__(self, hosts: DagProcessPool) -> None:
        self._hosts = hosts
        self._at_once = max(1, settings.integer("dag_processor", "parsing_processes"))
        # Imports of large libraries that share a core would all outlast [core] dagbag_import_timeout together.
        self._most_computing = min(self._at_once, _cores())
        self._will_look_again = False
        self._waiting: deque[tuple[Path, Path | None]] = deque()
        self._queued: set[Path] = set()
        self._loading: list[tuple[Stamp, DagProcess]] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._queued)

    def add(self, paths: Iterable[Path], found_in: Path) -> None:
        """A file that is already on its way is left at that. Its stamp will show if it has changed since."""
        fresh = [path for path in paths if path not in self._queued]
        self._queued.update(fresh)
        # A part of the DAGs folder imports from the whole.
        is_own_root = found_in.is_dir() and not found_in.is_relative_to(settings.path("core", "dags_folder"))
        self._waiting += [(path, found_in if is_own_root else None) for path in fresh]

    def add_plugins(self) -> None:
        """All in one process, since most files there are helpers that import the same libraries."""
        self.add([folder := extensions.plugins_folder()], folder)

    def advance(self) -> Iterator[ParseResult]:
        """Starts what there is room for, and gives what has finished."""
        for stamp, host in list(self._loading):
            if host.loaded:
                self._loading.remove((stamp, host))
                self._queued.discard(Path(stamp.path))
                host.close()
                yield ParseResult(stamp, host.file, host.loaded, tuple(host.variables), host.load_seconds)
        while self._waiting and self._has_room():
            path, root = self._waiting.popleft()
            stamp = dag_folder.stamp(str(path))
            try:
                file = extensions.all_plugins() if path == extensions.plugins_folder() else dag_folder.read(path, root)
                self._loading.append((stamp, DagProcess(self._hosts, file)))
            except UserError as refusal:
                self._queued.discard(path)
                yield ParseResult(stamp, DagFile(str(path), "", ""), Loaded(error=str(refusal)))
        if self._waiting and not self._will_look_again:
            self._will_look_again = True
            self._hosts.loop.call_later(_LOOK_AGAIN_SECONDS, self._wake)

    def close(self) -> None:
        for _, host in self._loading:
            host.close()

    def _wake(self) -> None:
        self._will_look_again = False

    def _has_room(self) -> bool:
        recent = sum(host.born_at > time.monotonic() - _PATIENCE_SECONDS for _, host in self._loading)
        return (
            recent < self._at_once
            and len(self._loading) < self._at_once * _MOST_OVERBOOKED
            and sum(host.is_computing for _, host in self._loading) < self._most_computing
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
