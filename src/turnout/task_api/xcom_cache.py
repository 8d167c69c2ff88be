"""What the tasks of one run have returned, kept in memory for the tasks that follow them."""

import os

from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.lengths import OutputOf
from turnout.core.states import UNMAPPED, TaskKey
from turnout.core.task_requests import CountItems, PullItem
from turnout.core.topology import Topology
from turnout.store import xcoms
from turnout.store.db.database import Database
from turnout.task_api.handlers import Handlers

# Airflow starts a task about a second after the one above it, so DAGs count on the other indexes of that one having
# pushed their values by then. A pull from an upstream task that is still running waits this long for it.
UPSTREAM_HEAD_START = 0.5
# Limits on the values that are sent along with a launch. The task requests any others.
_SMALL_BYTES, _MOST_REMEMBERED, _MOST_SENT = 2048, 64, 16


class XComCache:
    def __init__(self, db: Database, run: int, topology: Topology) -> None:
        # A clearing makes a new cache. A worker keeps its own cache of the run for as long as this stays the same.
        self.epoch = os.urandom(8).hex()
        self.run, self.topology, self._db = run, topology, db
        self._recent: dict[str, str] = {}
        self._items: dict[str, list[str]] = {}

    @property
    def handlers(self) -> Handlers:
        return {PullItem: self._pull_item, CountItems: lambda request: len(self.items(request.task_id))}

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
        if key.map_index >= len(items) or len(items[key.map_index]) > _SMALL_BYTES:
            return None
        return PullItem(source.task_id, key.map_index), items[key.map_index]

    def items(self, task_id: str) -> list[str]:
        """What tasks mapped over this one receive. Read once, so that a map costs no more than its length."""
        if task_id not in self._items:
            outputs = list(xcoms.return_values(self._db, self.run, task_id).values())
            is_mapped = self.topology.tasks[task_id].expansion
            self._items[task_id] = outputs if is_mapped or not outputs else values.items(outputs[0])
        return self._items[task_id]

    def _pull_item(self, request: PullItem) -> str:
        if request.position >= len(items := self.items(request.task_id)):
            raise UserError(
                f"{request.task_id} now has {len(items)} items, so none for the index {request.position}. "
                "Clear the whole mapped task, and it will expand anew."
            )
        return items[request.position]
