"""Uploading finished segments to the remote log folder, on a thread, for as long as it takes."""

import contextlib
import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from functools import partial

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.problems import Problem
from turnout.executors.logs.remote_folder import RemoteLogFolder
from turnout.executors.logs.segments import Journal, Segment, remove_empty_folders
from turnout.processes.loop import Loop
from turnout.runner.ipc.log_protocol import FilePart
from turnout.store.cluster import log_parts
from turnout.store.db.database import Database, DatabaseUnavailable

_MOST_AT_ONCE = 64
_LONGEST_PAUSE = 60.0

# Segments by their names in the folder, and the outcome of uploading them.
_Round = tuple[dict[str, Segment], Future[dict[str, str]]]


class Uploader:
    def __init__(
        self, db: Database, loop: Loop, folder: RemoteLogFolder, journal: Journal, on_trouble: Callable[[str], object]
    ) -> None:
        self._db, self._loop, self._folder, self._on_trouble = db, loop, folder, on_trouble
        self.journal = journal
        self._deletes_local = settings.flag("logging", "delete_local_logs")
        self._queue: dict[str, Segment] = {}
        self._round: _Round | None = None
        # With delete_local_logs: those that are in the folder, and whose files wait for their runs to end.
        self.uploaded: list[Segment] = []
        self._trouble: str | None = None
        self._pause = self._rests_until = 0.0
        # An empty round starts the folder's process, and so finds a wrong setting before any task has run.
        self._begin_round()

    def add(self, segment: Segment) -> None:
        """Its size is final."""
        self.journal.save(segment)
        name = f"{segment.name.removesuffix('.log')}.{self._id_of(segment)}.log"
        if earlier := self._queue.get(name):
            earlier, segment = sorted((earlier, segment), key=lambda each: each.final_size or 0)
            self.journal.remove(earlier)
        self._queue[name] = segment
        self.advance(at_least=_MOST_AT_ONCE)

    def advance(self, at_least: int = 1) -> None:
        """Each round costs the loop a commit, so one that is not full waits for the shipper's timer."""
        if len(self._queue) >= at_least and not self._round and time.monotonic() >= self._rests_until:
            self._begin_round()

    def delete_local(self, ended_runs: Collection[int], in_use: Collection[str]) -> None:
        """Until its run ends, a log may be added to, and a callback may quote it."""
        in_use = {*in_use, *(each.name for each in self._queue.values())}
        due = {each for each in self.uploaded if each.run in ended_runs and each.name not in in_use}
        self.uploaded = [each for each in self.uploaded if each not in due]
        for segment in due:
            # Whatever has been written since is not in the folder.
            if segment.size == segment.final_size:
                with contextlib.suppress(OSError):
                    os.unlink(segment.path)
                remove_empty_folders(segment.path)
            self.journal.remove(segment)

    def problems(self) -> Iterator[Problem]:
        for dag_id in {each.dag_id for each in self._queue.values()} if self._trouble else ():
            yield Problem(dag_id, "logs", f"its logs cannot be uploaded to the remote folder yet: {self._trouble}")

    def finish(self, seconds: float) -> None:
        """Uploads what is left, until that fails or the time is up. The rest is for the next process."""
        deadline, self._pause = time.monotonic() + seconds, 0.0
        while self._queue and not self._pause:
            current = self._round or self._begin_round()
            if not wait([current[1]], max(0.0, deadline - time.monotonic())).done:
                break
            self._end_round(current)
        self._round = None
        self._folder.close()
        if count := len(self._queue):
            self._on_trouble(f"{count} log(s) are not in the remote folder yet. The next start here uploads them.")

    def _id_of(self, segment: Segment) -> str:
        """With SQLite, each launch uploads the whole file over the last. A file that begins otherwise is a new one."""
        if self._db.is_shared:
            return segment.id
        first_line = segment.read(0, 256).partition(b"\n")[0]
        return hashlib.sha256(f"{segment.run} {segment.name} ".encode() + first_line).hexdigest()[:16]

    def _begin_round(self) -> _Round:
        segments = dict(itertools.islice(self._queue.items(), _MOST_AT_ONCE))
        parts = [FilePart(name, each.path, each.start, each.final_size or 0) for name, each in segments.items()]
        current: _Round = (segments, Future())

        def upload() -> None:
            try:
                current[1].set_result(self._folder.upload(parts))
            except Exception as error:
                current[1].set_exception(error)
            self._loop.post(partial(self._end_round, current))

        self._round = current
        # A pool's thread would keep this process from exiting while the store hangs.
        threading.Thread(target=upload, daemon=True).start()
        return current

    def _end_round(self, ended: _Round) -> None:
        if ended is not self._round:
            return None
        self._round, (segments, outcome) = None, ended
        try:
            failures = dict(outcome.result())
            self._record({name: each for name, each in segments.items() if name not in failures})
        except Exception as error:
            return self._rest(str(error) if isinstance(error, UserError | DatabaseUnavailable) else repr(error))
        for name in failures.keys() & self._queue.keys():
            segment = self._queue.pop(name)
            if segment.size < (segment.final_size or 0):
                self._on_trouble(f"The log {segment.path} was removed or cut short before it could be uploaded.")
                self.journal.remove(segment)
                del failures[name]
            else:
                # It goes last, so that one which the store refuses holds up no other.
                self._queue[name] = segment
        if failures:
            return self._rest(next(iter(failures.values())))
        if self._trouble:
            self._on_trouble("The remote log folder takes logs again.")
        self._trouble, self._pause = None, 0.0
        return self.advance(at_least=_MOST_AT_ONCE)

    def _record(self, done: dict[str, Segment]) -> None:
        if done:
            with self._db.transaction(exclusive=False):
                for name, each in done.items():
                    log_parts.moved(self._db, each.run, each.name, name.rsplit(".", 2)[1], name, each.final_size or 0)
        for name, segment in done.items():
            # If not, a later launch has added to it meanwhile.
            if self._queue.get(name) is segment:
                del self._queue[name]
                if self._deletes_local:
                    self.uploaded.append(segment)
                else:
                    self.journal.remove(segment)

    def _rest(self, trouble: str) -> None:
        if not self._trouble:
            self._trouble = trouble
            self._on_trouble(
                f"Logs cannot be uploaded to [logging] remote_base_log_folder: {trouble} "
                "They are kept, and will be uploaded once they can."
            )
        self._pause = min(max(1.0, 2 * self._pause), _LONGEST_PAUSE)
        self._rests_until = time.monotonic() + self._pause
