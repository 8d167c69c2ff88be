"""Importing many DAG files, several at a time, each in a process of its own."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from turnout import dag_folder, dag_sources, extensions, settings
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Stamp
from turnout.processes.dag_process import DagProcess
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.import_queue import ImportQueue
from turnout.runner.ipc.protocol import Loaded


class ParseResult(NamedTuple):
    # Taken before the file was read, so that a change in between shows as a change.
    stamp: Stamp
    file: DagFile
    loaded: Loaded
    variables: tuple[str, ...] = ()
    seconds: float = 0.0


class DagParser:
    def __init__(self, pool: DagProcessPool) -> None:
        self._pool, self.sources = pool, pool.sources
        at_once = max(1, settings.integer("dag_processor", "parsing_processes"))
        # More imports than cores would only slow each other down.
        self._imports = ImportQueue(pool.loop, at_once, min(at_once, _cores()))
        self._waiting: deque[tuple[Path, Path | None]] = deque()
        self._queued: set[Path] = set()
        self._loading: list[tuple[Stamp, DagProcess]] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._queued)

    def add(self, paths: Iterable[Path], found_in: Path) -> None:
        """A file that is already queued or importing is not added again. Its stamp will show a later change."""
        fresh = [path for path in paths if path not in self._queued]
        self._queued.update(fresh)
        # Files in a subfolder of a source import their helpers from the source's root.
        is_own_root = found_in.is_dir() and not dag_sources.containing(found_in, self.sources)
        self._waiting += [(path, found_in if is_own_root else None) for path in fresh]

    def add_plugins(self) -> None:
        """All in one process, since most files there are helpers that import the same libraries."""
        self.add([folder := extensions.plugins_folder()], folder)

    def advance(self) -> Iterator[ParseResult]:
        """Yields the imports that have finished, and starts as many more as there is room for."""
        for stamp, process in list(self._loading):
            if process.loaded:
                self._loading.remove((stamp, process))
                self._queued.discard(Path(stamp.path))
                process.close()
                yield ParseResult(stamp, process.file, process.loaded, tuple(process.variables), process.load_seconds)
        while self._waiting and not self._imports.has_backlog:
            path, root = self._waiting.popleft()
            stamp = dag_folder.stamp(str(path))
            try:
                file = extensions.all_plugins() if path == extensions.plugins_folder() else dag_folder.read(path, root)
                self._loading.append((stamp, DagProcess(self._pool, self._imports, file)))
            except UserError as error:
                self._queued.discard(path)
                source = dag_sources.containing(path, self.sources) or dag_sources.default()
                yield ParseResult(stamp, DagFile(str(path), "", "", source.name), Loaded(error=str(error)))

    def close(self) -> None:
        for _, process in self._loading:
            process.close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
