"""Getting logs off the machine that writes them: into the database as they grow, and then to the remote log folder."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from turnout import settings
from turnout.executors.remote import remote_logs
from turnout.processes.loop import Loop
from turnout.store.cluster import log_parts
from turnout.store.db.database import Database, DatabaseUnavailable

_PERIOD_SECONDS = 1.0
# Of a log that is over the limit, this much of the end is kept too, since that says how the task ended.
_TAIL_BYTES = 2**16


class Segment:
    """What is added to a log file from now on. Earlier launches of the same try may have written to it already."""

    def __init__(self, run: int, name: str) -> None:
        self.id = os.urandom(8).hex()
        self.run, self.name = run, name
        self.path = os.path.join(settings.path("logging", "base_log_folder"), name)
        self.start = self.shipped = 0
        self.start = self.size

    @property
    def size(self) -> int:
        try:
            return max(0, os.stat(self.path).st_size - self.start)
        except OSError:
            return 0

    def read(self, position: int, size: int) -> bytes:
        with contextlib.suppress(OSError), open(self.path, "rb") as log:
            return os.pread(log.fileno(), size, self.start + position)
        return b""


class LogShipper:
    def __init__(self, db: Database, loop: Loop, on_trouble: Callable[[str], object]) -> None:
        self._db = db
        self._loop = loop
        self._on_trouble = on_trouble
        self._limit = settings.integer("turnout", "max_shipped_log_bytes")
        self._remote = remote_logs.folder()
        self._uploads = ThreadPoolExecutor(2)
        self._open: set[Segment] = set()
        self.uploading = 0
        self._loop.call_later(_PERIOD_SECONDS, self._ship_all)

    def follow(self, run: int, name: str) -> Segment:
        self._open.add(segment := Segment(run, name))
        return segment

    def ship_rest(self, segment: Segment) -> None:
        """It is safe to call again, if the transaction that it was part of fails."""
        self._ship(segment)
        if (size := segment.size) > self._limit:
            tail = max(self._limit, size - _TAIL_BYTES)
            note = f"\n({tail - self._limit:,} bytes are left out here, for [turnout] max_shipped_log_bytes)\n"
            self._put(segment, self._limit, (note.encode() if tail > self._limit else b"") + segment.read(tail, size))

    def release(self, segment: Segment) -> None:
        """Stops following the log, and uploads it. Call it once `ship_rest` is committed."""
        self._open.discard(segment)
        if self._remote and (size := segment.size):
            name = f"{segment.name.removesuffix('.log')}.{segment.id}.log"
            self.uploading += 1
            upload = self._uploads.submit(self._remote.upload, name, segment.path, segment.start, size)
            upload.add_done_callback(lambda _: self._loop.post(partial(self._uploaded, upload, segment, name, size)))

    def _uploaded(self, upload: Future[None], segment: Segment, name: str, size: int) -> None:
        self.uploading -= 1
        if error := upload.exception():
            self._on_trouble(f"The log {name} cannot be uploaded, and stays in the database: {error!r}")
            return
        with contextlib.suppress(DatabaseUnavailable):
            log_parts.moved(self._db, segment.id, name, size)

    def _ship_all(self) -> None:
        self._loop.call_later(_PERIOD_SECONDS, self._ship_all)
        if grown := [segment for segment in self._open if min(segment.size, self._limit) > segment.shipped]:
            with contextlib.suppress(DatabaseUnavailable):
                with self._db.transaction(exclusive=False):
                    sizes = [self._ship(segment) for segment in grown]
                for segment, size in zip(grown, sizes, strict=True):
                    segment.shipped += size

    def _ship(self, segment: Segment) -> int:
        size = min(segment.size, self._limit) - segment.shipped
        data = segment.read(segment.shipped, size) if size > 0 else b""
        if data:
            self._put(segment, segment.shipped, data)
        return len(data)

    def _put(self, segment: Segment, position: int, data: bytes) -> None:
        log_parts.put(self._db, segment.run, segment.name, segment.id, position, data)
