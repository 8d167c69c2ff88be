"""What the tasks of one run have returned, kept at hand for the tasks that follow them."""

import os

from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.lengths import OutputOf
from turnout.core.states import UNMAPPED, TaskKey
from turnout.core.task_requests import CountItems, PullItem
from turnout.core.topology import Topology
from turnout.store import xcoms
from turnout.store.db.database import Database

# Bounds on what is sent along with a task unasked. It asks for anything else.
_SMALL_BYTES, _MOST_REMEMBERED, _MOST_SENT = 2048, 64, 16


class XComCache:
    def __init__(self, db: Database, run: int, topology: Topology) -> None:
        # Whoever else keeps outputs of this run may trust them for as long as this stays the same.
        self.era = os.urandom(8).hex()
        self._db = db
        self._run = run
        self.topology = topology
        self._recent: dict[str, str] = {}
        self._items: dict[str, list[str]] = {}

    def remember(self, key: TaskKey, pushed: dict[str, str]) -> None:
        returned = pushed.get(values.RETURN_KEY)
        if returned and len(returned) <= _SMALL_BYTES and key.map_index == UNMAPPED:
            self._recent[key.task_id] = returned
            if len(self._recent) > _MOST_REMEMBERED:
                del self._recent[next(iter(self._recent))]

    def above(self, task_id: str) -> dict[str, str]:
        upstream = self.topology.upstream[task_id][-_MOST_SENT:]
        return {parent: self._recent[parent] for parent in upstream if parent in self._recent}

    def item_of(self, key: TaskKey) -> tuple[PullItem, str] | None:
        """Only from memory, so the first indexes of a map ask for theirs."""
        expansion = self.topology.tasks[key.task_id].expansion
        if not expansion or not isinstance(source := self.topology.graph.expansions[expansion], OutputOf):
            return None
        items = self._items.get(source.task_id, ())
        if key.map_index >= len(items) or len(items[key.map_index]) > _SMALL_BYTES:
            return None
        return PullItem(source.task_id, key.map_index), items[key.map_index]

    def answer(self, question: PullItem | CountItems) -> str | int:
        items = self.items(question.task_id)
        if isinstance(question, CountItems):
            return len(items)
        if question.position >= len(items):
            raise UserError(
                f"{question.task_id} now has {len(items)} items, so none for the index {question.position}. "
                "Clear the whole mapped task, and it will expand anew."
            )
        return items[question.position]

    def items(self, task_id: str) -> list[str]:
        """What tasks mapped over this one receive. Read once, so that a map costs no more than its length."""
        if task_id not in self._items:
            outputs = list(xcoms.return_values(self._db, self._run, task_id).values())
            is_mapped = self.topology.tasks[task_id].expansion
            self._items[task_id] = outputs if is_mapped or not outputs else values.items(outputs[0])
        return self._items[task_id]
