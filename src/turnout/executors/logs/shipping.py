"""Following the logs that this machine writes: into PostgreSQL as they grow, and then to the remote log folder."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable

from turnout import settings
from turnout.core.log_names import log_name
from turnout.core.problems import Problem
from turnout.core.records import SCHEDULER, Owner, RunRecord
from turnout.core.states import TaskKey
from turnout.executors.logs import remote_folder
from turnout.executors.logs.segments import Journal, Segment
from turnout.executors.logs.uploads import Uploader
from turnout.processes.loop import Loop
from turnout.store.cluster import log_parts
from turnout.store.db.database import Database, DatabaseUnavailable

_PERIOD_SECONDS = 1.0
_TAKE_OVER_SECONDS = 30.0
# How long a process that is exiting waits for its uploads. No other may come after a command.
_SERVICE_WAITS, _COMMAND_WAITS = 10.0, 60.0
# Of a log that is over the limit, this much of the end is kept too, since that says how the task ended.
_TAIL_BYTES = 2**16


class LogShipper:
    """`owner` is the name of this process. With SQLite there is only one machine, so no log goes into the database."""

    def __init__(self, db: Database, loop: Loop, owner: str, on_trouble: Callable[[str], object]) -> None:
        self._db, self._loop, self._kind = db, loop, Owner.parse(owner).kind
        self._folder = settings.path("logging", "base_log_folder")
        self._limit = settings.integer("turnout", "max_shipped_log_bytes")
        remote = remote_folder.for_uploads()
        self._uploader = remote and Uploader(db, loop, remote, Journal(owner), on_trouble)
        # By name. One with no writer is from a process that has ended, whose task may still be running.
        self._open: dict[str, Segment] = {}
        self._writers = Counter[Segment]()
        # How much of each is in the database. One that has been taken over is not in here until that is looked up.
        self._shipped: dict[Segment, int] = {}
        self._take_over()
        self._timer = loop.call_later(_PERIOD_SECONDS, self._tick)

    def follow(self, run: RunRecord, key: TaskKey | None, try_number: int) -> Segment:
        """Call it before the process that writes the log starts, and `release` once that has ended."""
        name = log_name(run.dag_id, run.run_id, key, try_number)
        if not (segment := self._open.get(name)):
            path = os.path.join(self._folder, name)
            segment = Segment(id=os.urandom(8).hex(), run=run.id, dag_id=run.dag_id, name=name, path=path)
            # On PostgreSQL, other machines may have written the parts between this one and the last from here.
            segment.start = segment.size if self._db.is_shared else 0
            self._open[name], self._shipped[segment] = segment, 0
            if self._uploader:
                self._uploader.journal.save(segment)
        self._writers[segment] += 1
        return segment

    def ship_rest(self, segment: Segment) -> None:
        """It is safe to call again, if the transaction that it was part of fails."""
        if not self._db.is_shared:
            return
        self._ship(segment)
        if (size := segment.size) > self._limit:
            tail = max(self._limit, size - _TAIL_BYTES)
            note = f"\n({tail - self._limit:,} bytes are left out here, for [turnout] max_shipped_log_bytes)\n"
            self._put(segment, self._limit, (note.encode() if tail > self._limit else b"") + segment.read(tail, size))

    def release(self, segment: Segment) -> None:
        """Call it once `ship_rest` is committed. After its last writer, the segment is uploaded."""
        self._writers[segment] -= 1
        if not self._writers[segment]:
            self._end(segment)

    def problems(self) -> Iterable[Problem]:
        return self._uploader.problems() if self._uploader else ()

    def close(self) -> None:
        self._timer.cancel()
        if self._uploader:
            self._uploader.finish(_COMMAND_WAITS if self._kind == "run" else _SERVICE_WAITS)
            with contextlib.suppress(DatabaseUnavailable):
                self._delete_local(self._uploader)
            self._uploader.journal.close()

    def _end(self, segment: Segment, size: int | None = None) -> None:
        if self._open.get(segment.name) is segment:
            del self._open[segment.name]
        del self._writers[segment]
        self._shipped.pop(segment, None)
        segment.final_size = segment.size if size is None else size
        # An empty log is uploaded too, so that it can be deleted here and still be read.
        is_empty = not segment.start and not segment.size and os.path.exists(segment.path)
        if self._uploader and (segment.final_size > 0 or is_empty):
            self._uploader.add(segment)
        elif self._uploader:
            self._uploader.journal.remove(segment)

    def _take_over(self) -> None:
        self._takes_over_at = time.monotonic() + _TAKE_OVER_SECONDS
        kinds = {self._kind, "run"} if self._kind == SCHEDULER else {self._kind}
        for segment in self._uploader.journal.take_over(kinds) if self._uploader else ():
            if segment.final_size is not None:
                self._end(segment, segment.final_size)
            elif later := self._open.get(segment.name):
                self._end(segment, later.start - segment.start)
            else:
                self._open[segment.name] = segment

    def _tick(self) -> None:
        self._timer = self._loop.call_later(_PERIOD_SECONDS, self._tick)
        if time.monotonic() > self._takes_over_at:
            self._take_over()
        if self._uploader:
            self._uploader.advance()
        with contextlib.suppress(DatabaseUnavailable):
            self._ship_grown()
            self._end_abandoned()
            if self._uploader:
                self._delete_local(self._uploader)

    def _end_abandoned(self) -> None:
        abandoned = [each for each in self._open.values() if not self._writers[each]]
        ended = log_parts.ended_runs(self._db, {each.run for each in abandoned})
        for segment in abandoned:
            if segment.run in ended:
                self._end(segment)

    def _delete_local(self, uploader: Uploader) -> None:
        if ended := log_parts.ended_runs(self._db, {each.run for each in uploader.uploaded}):
            uploader.delete_local(ended, self._open)

    def _ship_grown(self) -> None:
        followed = self._open.values() if self._db.is_shared else ()
        if grown := [each for each in followed if min(each.size, self._limit) > self._shipped_of(each)]:
            with self._db.transaction(exclusive=False):
                sizes = [self._ship(segment) for segment in grown]
            for segment, size in zip(grown, sizes, strict=True):
                self._shipped[segment] += size

    def _shipped_of(self, segment: Segment) -> int:
        if segment not in self._shipped:
            self._shipped[segment] = log_parts.size_of(self._db, segment.id)
        return self._shipped[segment]

    def _ship(self, segment: Segment) -> int:
        size = min(segment.size, self._limit) - (shipped := self._shipped_of(segment))
        data = segment.read(shipped, size) if size > 0 else b""
        if data:
            self._put(segment, shipped, data)
        return len(data)

    def _put(self, segment: Segment, position: int, data: bytes) -> None:
        log_parts.put(self._db, segment.run, segment.name, segment.id, position, data)
