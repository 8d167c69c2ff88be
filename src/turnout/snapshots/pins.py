"""Pinning a DAG file to a snapshot of its source, and finding where a pinned file can run on this machine."""

import os
import time
import warnings
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.structs import replace

from turnout import dag_archives, dag_folder, dag_sources, settings, written_files
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Placement
from turnout.core.snapshots import Snapshot
from turnout.dag_sources import DagSource
from turnout.snapshots import copies, listing

T = TypeVar("T")

# Gives the files that imports are known to read.
Inputs = Callable[[], Iterable[str]]
# Gets a snapshot from the database, by its digest, if this machine has no copy of it.
MakeCopy = Callable[[str], Snapshot]

_MOST_ATTEMPTS = 5
_MOST_REMEMBERED = 2000


class _Recent(Generic[T]):
    """Keeps each answer for a multiple of the processor time that it took, so that checking takes a set share."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._answers: dict[Hashable, tuple[T, float]] = {}

    def get(self, key: Hashable, find: Callable[[], T], holds: Callable[[T], bool] = lambda _: True) -> T:
        if (known := self._answers.get(key)) and time.monotonic() < known[1] and holds(known[0]):
            return known[0]
        if len(self._answers) > _MOST_REMEMBERED:
            self._answers.clear()
        began, answer = time.thread_time(), find()
        # The first answer reads every file, and later ones do not.
        seconds = (time.thread_time() - began) / self._share if known else 0
        self._answers[key] = answer, time.monotonic() + min(seconds, 2)
        return answer


_taken = _Recent[Snapshot | None](share=0.05)
_placements = _Recent[Placement](share=0.02)


def take(source: DagSource, inputs: Inputs, read: Iterable[str] | None = None) -> Snapshot | None:
    """What the source holds, or None if that is too large.

    Given the files that the caller has `read`, what it held a moment ago will do, unless one of those has changed.
    """
    root = os.path.join(source.root, "")
    paths = {path.removeprefix(root) for path in read or () if path.startswith(root)}

    def holds(snapshot: Snapshot | None) -> bool:
        if read is None or not snapshot:
            return read is not None
        pinned = [path for path in paths if path in snapshot.code or path.endswith((".py", dag_archives.SUFFIX))]
        is_same = all(listing.digest_of(root + path) == snapshot.code.get(path) for path in pinned)
        return is_same and snapshot.commit == source.commit() and bool(copies.find(snapshot.digest))

    def find() -> Snapshot | None:
        try:
            return _take(source, paths | {path.removeprefix(root) for path in inputs() if path.startswith(root)})
        except listing.TooLarge as error:
            warnings.warn(f"Runs keep only their DAG files, and no other code of {source.root}. {error}", stacklevel=1)
            return None

    return _taken.get(source, find, holds)


def _take(source: DagSource, inputs: set[str]) -> Snapshot:
    outputs, being_written = written_files.of_source(source.name), set[str]()

    def listed() -> Snapshot:
        commit = source.commit()
        files, warning = listing.of_folder(str(source.root), inputs, outputs, with_data=_has_workers())
        if warning:
            warnings.warn(f"Workers will lack data files of {source.root}: {warning}", stacklevel=1)
        kept = {path: file for path, file in files.items() if file.is_code or path not in being_written}
        return Snapshot(source.name, commit, kept)

    for _ in range(_MOST_ATTEMPTS):
        try:
            if copies.find((snapshot := listed()).digest):
                return snapshot
            # A deploy may be under way, and the snapshot must not have half of it.
            if (again := listed()).has_code_of(snapshot):
                copies.make(again, copies.contents(again, source.root, again.files))
                return again
        except copies.Changed as changed:
            being_written.add(str(changed))
        except FileNotFoundError:
            continue
    raise UserError(f"The code in {source.root} keeps changing. Name what tasks write in [turnout] unversioned.")


def _has_workers() -> bool:
    return "Celery" in settings.text("core", "executor")


def pin(file: DagFile, inputs: Inputs = tuple, read: Iterable[str] = ()) -> DagFile:
    """The file as the source has it now, with the snapshot that it is part of. A file outside a source has none."""
    source = dag_sources.containing(file.path)
    if not source or file.root != str(source.root):
        return file
    own = str(dag_archives.archive_of(file.path) or file.path)
    if not (snapshot := take(source, inputs, [own, *read])) or os.path.relpath(own, file.root) not in snapshot.code:
        return file
    files = copies.files_of(snapshot.digest)
    text = dag_folder.read(files / os.path.relpath(file.path, file.root), files).text
    return replace(file, text=text, snapshot=snapshot.digest)


def place(file: DagFile, source: DagSource, make_copy: MakeCopy) -> DagFile:
    """The file as a process is to import it: in the source's folder while that holds its code, and else in a copy."""
    if not (digest := file.snapshot):
        return file

    def find() -> Placement:
        try:
            return _placement(copies.find(digest) or make_copy(digest), source.root, file.root)
        except UserError as error:
            if error.is_transient:
                raise
            return Placement("", (file.root,), error=str(error))

    root = (placement := _placements.get((digest, file.root, source.root), find)).roots[0]
    return replace(file, path=root + file.path.removeprefix(file.root), root=root, placement=placement)


def _placement(snapshot: Snapshot, root: Path, stored_root: str) -> Placement:
    prefix, files = os.path.join(root, ""), str(copies.files_of(snapshot.digest))
    roots = (str(root), os.path.realpath(root), stored_root)
    code = snapshot.code.keys() - written_files.of_source(snapshot.source)
    if all(listing.digest_of(prefix + path) == snapshot.code[path] for path in code):
        return Placement(files, roots, commit=snapshot.commit)
    return Placement(
        files, (str(copies.folder_to_run_in(snapshot, code, root)), *roots), is_copy=True, commit=snapshot.commit
    )
