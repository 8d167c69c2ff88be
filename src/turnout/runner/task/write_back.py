"""Passing on to the source's folder what a try has written in a copy of it, so that later runs find that."""

import contextlib
import filecmp
import logging
import os
import shutil
from collections.abc import Iterator

from turnout import written_files
from turnout.core.records import Placement

log = logging.getLogger("airflow.task")


class WriteBack:
    """Files are copied and not moved, since another try may still be writing them."""

    def __init__(self, placement: Placement, data: str, source: str) -> None:
        self._copy, self._stored, self._data = placement.roots[0], placement.files, data
        self._before, self._written = dict(self._files("")), written_files.of_source(source)

    def finish(self) -> None:
        after = dict(self._files(""))
        for path in sorted(self._before.keys() - after.keys()):
            if os.path.exists(theirs := os.path.join(self._data, path)):
                log.warning("%s was removed only from this run's copy of the code. %s is still there.", path, theirs)
        for path, _ in sorted(after.items() - self._before.items()):
            try:
                self._pass_on(path)
            except OSError as error:
                log.warning("%s stays in %s, and cannot be written to %s: %s.", path, self._copy, self._data, error)

    def _pass_on(self, path: str) -> None:
        ours, stored, theirs = (os.path.join(each, path) for each in (self._copy, self._stored, self._data))
        # More links, and stored files, may have been added to the copy during the try.
        if not os.path.isfile(ours) or os.path.realpath(ours) == os.path.realpath(theirs) or _is_same(ours, stored):
            return
        if os.path.isfile(stored) and self._is_code(path) and not _is_same(stored, theirs):
            log.warning("%s stays in %s, since a deploy has changed %s.", path, self._copy, theirs)
            return
        os.makedirs(folder := os.path.dirname(theirs), exist_ok=True)
        os.replace(shutil.copy2(ours, os.path.join(folder, f".turnout-{os.getpid()}")), theirs)

    def _is_code(self, path: str) -> bool:
        """For a stored file. A file that tasks had written before this try began is data."""
        return written_files.looks_like_code(path) and path not in self._written

    def _files(self, prefix: str) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Links are not followed. What is written through one is in the source already."""
        try:
            with os.scandir(os.path.join(self._copy, prefix)) as found:
                entries = [entry for entry in found if entry.name != "__pycache__"]
        except OSError:
            return
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from self._files(f"{prefix}{entry.name}/")
                continue
            with contextlib.suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                yield prefix + entry.name, (status.st_ino, status.st_size, status.st_mtime_ns)


def _is_same(one: str, other: str) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)
