"""The parts of log files that are on their way, and the record of them that outlives a crash."""

import contextlib
import fcntl
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.records import Owner

_JOURNALS = "unsent_logs"


class Segment(Struct, kw_only=True, eq=False):
    """What is added to a log file from `start` on, by one launch or by several that overlap."""

    id: str
    run: int
    dag_id: str
    # Relative to the logs folder.
    name: str
    path: str
    start: int = 0
    # None while more may be written.
    final_size: int | None = None

    @property
    def size(self) -> int:
        """As the file is now."""
        try:
            return max(0, os.stat(self.path).st_size - self.start)
        except OSError:
            return 0

    def read(self, position: int, size: int) -> bytes:
        with contextlib.suppress(OSError), open(self.path, "rb") as log:
            return os.pread(log.fileno(), size, self.start + position)
        return b""


class Journal:
    """A file for each segment that is yet to be uploaded, in a folder that this process locks while it lives."""

    def __init__(self, owner: str) -> None:
        self._folder = settings.made_home() / _JOURNALS / owner
        try:
            while (lock := _locked(self._folder)) is None:
                # Another process may take a new folder for an abandoned one, and remove it.
                self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{self._folder} cannot be made: {error.strerror}.") from None
        self._lock = lock

    def save(self, segment: Segment) -> None:
        # With a full disk, this process still knows of the segment.
        with contextlib.suppress(OSError):
            (draft := self._folder / "draft").write_bytes(msgspec.json.encode(segment))
            draft.replace(self._folder / f"{segment.id}.json")

    def remove(self, segment: Segment) -> None:
        with contextlib.suppress(OSError):
            (self._folder / f"{segment.id}.json").unlink()

    def take_over(self, kinds: Collection[str]) -> Iterator[Segment]:
        """Yields the segments that processes of these kinds have left behind. They are this one's from now on."""
        for folder in self._folder.parent.glob("*"):
            with contextlib.suppress(OSError):
                if Owner.parse(folder.name).kind in kinds and (lock := _locked(folder)) is not None:
                    try:
                        yield from self._moved_from(folder)
                    finally:
                        os.close(lock)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._folder.rmdir()
        os.close(self._lock)

    def _moved_from(self, folder: Path) -> Iterator[Segment]:
        for file in sorted(folder.iterdir(), key=lambda each: each.stat().st_mtime):
            try:
                segment = msgspec.json.decode(file.read_bytes(), type=Segment)
            except msgspec.DecodeError:
                # A power cut can leave it empty.
                file.unlink()
            else:
                file.replace(self._folder / f"{segment.id}.json")
                yield segment
        folder.rmdir()


def unsent_names() -> set[str]:
    """The logs of this machine that any process, living or not, has yet to upload."""
    names = set()
    for file in (settings.home() / _JOURNALS).glob("*/*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            names.add(msgspec.json.decode(file.read_bytes(), type=Segment).name)
    return names


def remove_empty_folders(log: str) -> None:
    """Those above a log that has been removed, up to its run's. That of the DAG may be about to get another."""
    with contextlib.suppress(OSError):
        while os.path.basename(log := os.path.dirname(log)).startswith(("map_index=", "task_id=", "run_id=")):
            os.rmdir(log)


def _locked(folder: Path) -> int | None:
    """Returns the descriptor that holds the lock. None if the folder is gone, or another has it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if folder.exists():
            return descriptor
    except BlockingIOError:
        pass
    os.close(descriptor)
    return None
