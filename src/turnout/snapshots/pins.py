"""Pinning a DAG file to a snapshot of its source, and finding where a pinned file can run on this machine."""

import contextlib
import os
import time
import warnings
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from turnout import dag_archives, dag_folder, dag_sources, settings, written_files
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Placement
from turnout.core.snapshots import Snapshot
from turnout.dag_sources import DagSource
from turnout.snapshots import copies, listing, run_folders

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


class Taken(NamedTuple):
    # None if the code is too large.
    snapshot: Snapshot | None
    # Says what a limit has left out.
    warning: str | None
    has_old_data: bool = False


_taken = _Recent[Taken](share=0.05)
_placements = _Recent[Placement](share=0.02)
_last_made: dict[DagSource, Snapshot] = {}


def take(source: DagSource, inputs: Inputs, read: Iterable[str] | None = None, *, for_run: bool = True) -> Taken:
    """What the source holds. Unless it is `for_run`, the data may be old, since tasks may be changing that all day.

    Given the files that the caller has `read`, what it held a moment ago will do, unless one of those has changed.
    """
    root = os.path.join(source.root, "")
    paths = {path.removeprefix(root) for path in read or () if path.startswith(root)}

    def holds(taken: Taken) -> bool:
        if read is None or (for_run and taken.has_old_data):
            return False
        if not (snapshot := taken.snapshot):
            return True
        pinned = [path for path in paths if path in snapshot.code or path.endswith((".py", dag_archives.SUFFIX))]
        is_same = all(listing.digest_of(root + path) == snapshot.code.get(path) for path in pinned)
        return is_same and snapshot.commit == source.commit() and bool(copies.find(snapshot.digest))

    def find() -> Taken:
        code = paths | {path.removeprefix(root) for path in inputs() if path.startswith(root)}
        try:
            taken = _take(source, code, None if for_run else _last_made.get(source))
        except listing.TooLarge as error:
            return Taken(
                None, f"Runs keep only their DAG files, and no other code of the source {source.name}. {error}"
            )
        assert taken.snapshot is not None
        _last_made[source] = taken.snapshot
        return taken

    return _taken.get(source, find, holds)


def _take(source: DagSource, inputs: set[str], earlier: Snapshot | None) -> Taken:
    """The `earlier` snapshot will do if the code is the same."""
    outputs, being_written = written_files.of_source(source.name), set[str]()

    def listed() -> Taken:
        commit = source.commit()
        found = listing.of_folder(str(source.root), inputs, outputs, with_data=_has_workers())
        warning = found.warning and f"Workers will lack data files of the source {source.name}: {found.warning}"
        code = Snapshot(source.name, commit, found.files(with_data=False))
        if earlier and earlier.has_code_of(code) and copies.find(earlier.digest):
            return Taken(earlier, warning, has_old_data=_has_workers())
        files = found.files(with_data=True).items() if _has_workers() else code.files.items()
        kept = {path: file for path, file in files if file.is_code or path not in being_written}
        return Taken(replace(code, files=kept), warning)

    for _ in range(_MOST_ATTEMPTS):
        try:
            first = (taken := listed()).snapshot
            assert first is not None
            if copies.find(first.digest):
                return taken
            # A deploy may be under way, and the snapshot must not have half of it.
            if (again := (taken := listed()).snapshot) and again.has_code_of(first):
                copies.make(again, copies.contents(again, source.root, again.files))
                return taken
        except copies.Changed as changed:
            being_written.add(str(changed))
        except FileNotFoundError:
            continue
    raise UserError(f"The code in {source.root} keeps changing. Name what tasks write in [turnout] unversioned.")


def _has_workers() -> bool:
    return "Celery" in settings.text("core", "executor")


def pin(file: DagFile, inputs: Inputs | None = None, read: Iterable[str] = (), *, for_run: bool = True) -> DagFile:
    """The file as the source has it now, with the snapshot that it is part of. A file outside a source has none.

    A command that runs the file itself gives no `inputs`. It is warned of the limit, since no scheduler may be.
    """
    source = dag_sources.containing(file.path)
    if not source or file.root != str(source.root):
        return file
    own = str(dag_archives.archive_of(file.path) or file.path)
    snapshot, warning, _ = take(source, inputs or tuple, [own, *read], for_run=for_run)
    if warning and not (snapshot or inputs):
        warnings.warn(warning, stacklevel=1)
    if not snapshot or os.path.relpath(own, file.root) not in snapshot.code:
        return file
    files = copies.files_of(snapshot.digest)
    text = dag_folder.read(files / os.path.relpath(file.path, file.root), files).text
    return replace(file, text=text, snapshot=snapshot.digest)


def place(file: DagFile, source: DagSource, make_copy: MakeCopy) -> DagFile:
    """The file as a process is to import it: in the source's folder while that holds its code, and else in a copy."""
    if not (digest := file.snapshot):
        return file
    if source.name != file.source:
        # This machine's settings lack the source. Its DAGs folder has another source's data.
        source = source._replace(root=Path(file.root), git=None)

    def find() -> Placement:
        try:
            return _placement(copies.find(digest) or make_copy(digest), source, file.root)
        except UserError as error:
            if error.is_transient:
                raise
            return Placement("", (file.root,), error=str(error))

    root = (placement := _placements.get((digest, file.root, source.root), find)).roots[0]
    return replace(file, path=root + file.path.removeprefix(file.root), root=root, placement=placement)


def _placement(snapshot: Snapshot, source: DagSource, stored_root: str) -> Placement:
    root, files = source.root, str(copies.files_of(snapshot.digest))
    roots, written = (str(root), os.path.realpath(root), stored_root), written_files.of_source(snapshot.source)
    data = _earlier_checkout(source, snapshot.commit) or root
    code = snapshot.code.keys() - written
    changed = {path for path in code if listing.digest_of(f"{data}/{path}") != snapshot.code[path]}
    if snapshot.commit and (data != root or snapshot.commit == source.commit()):
        # No deploy changes a checkout, so a task has.
        for path in [each for each in changed if not written_files.is_module(each) and (data / each).is_file()]:
            written_files.add(snapshot.source, path)
            written.add(path)
    if data == root and changed <= written:
        return Placement(files, roots, commit=snapshot.commit)
    newer = listing.named_as_code(str(data)) - snapshot.files.keys() - written
    copy = run_folders.make(snapshot, root, data, written=written, hidden=newer)
    return Placement(files, (str(copy), *roots), is_copy=True, commit=snapshot.commit, data=str(data))


def _earlier_checkout(source: DagSource, commit: str | None) -> Path | None:
    """The source's root in the checkout of this commit. That has its other files, and what the run has written."""
    if source.git and commit and commit != source.commit():
        for checkout in source.git.checkouts.glob(f"{commit}.*"):
            with contextlib.suppress(FileNotFoundError):
                # The checkouts that were used last are kept.
                os.utime(checkout)
                return checkout / source.git.subdir
    return None
