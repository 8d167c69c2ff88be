"""The copies of snapshots in the home.

    versions/DIGEST/files    the files as they were. Modules and templates are read from here.
    versions/DIGEST/KEY/...  a folder for tries to run in, once the source's own no longer holds the snapshot.

The database has every snapshot too, so a copy that no process is using may be removed.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.snapshots import Snapshot

_MANIFEST = "manifest.json"
_NEWEST_KEPT = 4
# A process is sure to have locked a copy this long after it was asked for.
_KEPT_SECONDS = 600


class Changed(Exception):
    """A file is not what the snapshot says."""


def files_of(digest: str) -> Path:
    return settings.home() / "versions" / digest[:20] / "files"


def find(digest: str) -> Snapshot | None:
    """Also keeps the copy from being removed for a while."""
    folder = files_of(digest).parent
    try:
        os.utime(folder)
        return _manifest(folder)
    except FileNotFoundError:
        return None


@lru_cache(32)
def _manifest(folder: Path) -> Snapshot:
    return msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=Snapshot)


def contents(snapshot: Snapshot, folder: Path, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Reads files of the snapshot from a folder that should have them."""
    for path in paths:
        try:
            content = (folder / path).read_bytes()
        except OSError:
            raise Changed(path) from None
        if hashlib.sha256(content).hexdigest() != snapshot.files[path].digest:
            raise Changed(path)
        yield path, content


def make(snapshot: Snapshot, files: Iterable[tuple[str, bytes]]) -> None:
    with made_at_once(files_of(snapshot.digest).parent) as folder:
        (folder / "files").mkdir()
        for path, content in files:
            (file := folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o755 if snapshot.files[path].is_executable else 0o644)
        (folder / _MANIFEST).write_bytes(msgspec.json.encode(snapshot))
    _remove_unused(files_of(snapshot.digest).parents[1])


@contextlib.contextmanager
def made_at_once(target: Path) -> Iterator[Path]:
    """Another process may be making the same folder, and then the first to finish wins."""
    with explained(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent, ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch, "new")).mkdir()
            yield folder
            try:
                folder.rename(target)
            except OSError:
                if not target.exists():
                    raise


@contextlib.contextmanager
def explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"A copy of the code cannot be made in {target}: {error.strerror}.") from None


def _remove_unused(versions: Path) -> None:
    with contextlib.suppress(OSError):
        newest_first = sorted(((each.stat().st_mtime, each) for each in versions.iterdir()), reverse=True)
        for used_at, folder in newest_first[_NEWEST_KEPT:]:
            if used_at < time.time() - _KEPT_SECONDS and not _is_in_use(folder):
                # No process may find half of it.
                shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}")), ignore_errors=True)


def _is_in_use(folder: Path) -> bool:
    """Each process that imports from a copy has a shared lock on it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
