"""What the tasks of one run have returned, kept in memory for the tasks that follow them."""

import contextlib
import os
import subprocess
import tempfile
import weakref
from typing import IO

from turnout import settings
from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.lengths import OutputOf
from turnout.core.states import UNMAPPED, TaskKey
from turnout.core.task_requests import MOST_THROUGH_SUPERVISOR, CountItems, PullItem
from turnout.core.topology import Topology
from turnout.store import xcoms
from turnout.store.db.database import Database
from turnout.task_api.handlers import Handlers

# Airflow starts a task about a second after the one above it, so DAGs count on the other indexes of that one having
# pushed their values by then. A pull from an upstream task that is still running waits this long for it.
UPSTREAM_HEAD_START = 0.5
# Limits on the values that are sent along with a launch. The task requests any others.
_SMALL_BYTES, _MOST_REMEMBERED, _MOST_SENT = 2048, 64, 16

# A small item is kept as it is. A large one stays in the database under its task's key, or in a range of a file.
Item = str | TaskKey | range


class XComCache:
    def __init__(self, db: Database, run: int, topology: Topology) -> None:
        # A clearing makes a new cache. A worker keeps its own cache of the run for as long as this stays the same.
        self.epoch = os.urandom(8).hex()
        self.run, self.topology, self._db = run, topology, db
        self._recent: dict[str, str] = {}
        self._items: dict[str, list[Item]] = {}
        self._file: IO[bytes] | None = None

    @property
    def handlers(self) -> Handlers:
        return {PullItem: self.item, CountItems: lambda request: len(self.items(request.task_id))}

    def remember(self, key: TaskKey, pushed: dict[str, str]) -> None:
        returned = pushed.get(values.RETURN_KEY)
        if returned and len(returned) <= _SMALL_BYTES and key.map_index == UNMAPPED:
            self._recent[key.task_id] = returned
            if len(self._recent) > _MOST_REMEMBERED:
                del self._recent[next(iter(self._recent))]

    def inputs_of(self, task_id: str) -> dict[str, str]:
        upstream = self.topology.upstream[task_id][-_MOST_SENT:]
        return {parent: self._recent[parent] for parent in upstream if parent in self._recent}

    def item_of(self, key: TaskKey) -> tuple[PullItem, str] | None:
        """The item of one index of a mapped task, if it is in memory. The first indexes have to request theirs."""
        expansion = self.topology.tasks[key.task_id].expansion
        if not expansion or not isinstance(source := self.topology.graph.expansions[expansion], OutputOf):
            return None
        items = self._items.get(source.task_id, ())
        if key.map_index >= len(items) or not isinstance(item := items[key.map_index], str) or len(item) > _SMALL_BYTES:
            return None
        return PullItem(source.task_id, key.map_index, omits_large=True), item

    def items(self, task_id: str) -> list[Item]:
        """What tasks mapped over this one receive. Read once, so that a map costs no more than its length."""
        if task_id in self._items:
            return self._items[task_id]
        # A running task may ask about one that the run's new version lacks. That one has kept its outputs.
        spec = self.topology.tasks.get(task_id)
        outputs = xcoms.return_values(self._db, self.run, task_id, omits_large=True)
        if spec.expansion if spec else TaskKey(task_id) not in outputs:
            self._items[task_id] = [value or key for key, value in outputs.items()]
        else:
            self._items[task_id] = self._split(task_id)
        return self._items[task_id]

    def _split(self, task_id: str) -> list[Item]:
        output = xcoms.return_value(self._db, self.run, TaskKey(task_id), omits_large=True)
        if output == "":
            from turnout.task_api import large_list

            # If the disk is full, the list has to stay in memory. If the database is away, the next read says so.
            with contextlib.suppress(OSError, subprocess.CalledProcessError):
                return [*large_list.split_into(self._opened_file(), self.run, task_id)]
            output = xcoms.return_value(self._db, self.run, TaskKey(task_id))
        return [self._keep(item) for item in values.items(output)] if output else []

    def _opened_file(self) -> IO[bytes]:
        if not self._file:
            self._file = tempfile.TemporaryFile(dir=settings.made_home())  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        return self._file

    def _keep(self, item: str) -> Item:
        if len(item) <= _SMALL_BYTES:
            return item
        try:
            start = (file := self._opened_file()).seek(0, os.SEEK_END)
            file.write(item.encode())
            file.flush()
        except OSError:
            # The disk is full.
            return item
        return range(start, file.tell())

    def item(self, request: PullItem) -> str:
        if request.position >= len(items := self.items(request.task_id)):
            raise UserError(
                f"{request.task_id} now has {len(items)} items, so none for the index {request.position}. "
                "Clear the whole mapped task, and it will expand anew."
            )
        if isinstance(item := items[request.position], TaskKey):
            output = xcoms.return_value(self._db, self.run, item, omits_large=request.omits_large)
            return "null" if output is None else output
        if request.omits_large and len(item) > MOST_THROUGH_SUPERVISOR:
            return ""
        if isinstance(item, range) and self._file:
            return os.pread(self._file.fileno(), len(item), item.start).decode()
        return str(item)
