"""Which version of the code each try ran, and what changed between them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from turnout.core.errors import listing
from turnout.core.events import Change
from turnout.core.states import TaskKey
from turnout.store import snapshots, versions
from turnout.store.db.database import Database

Try = tuple[TaskKey, int]


class CodeVersion(NamedTuple):
    id: int
    commit: str | None

    def __str__(self) -> str:
        return f"version {self.id}" + (f" (commit {self.commit[:10]})" if self.commit else "")


def describe(db: Database, version_id: int) -> CodeVersion:
    return CodeVersion(version_id, snapshots.commit_of(db, versions.file_of(db, version_id).snapshot))


def of_tries(history: Iterable[Change]) -> dict[Try, int]:
    """The version that each try began with. A try that launched no process has none."""
    found: dict[Try, int] = {}
    for change in history:
        if change.key and change.version_id:
            found.setdefault((change.key, change.try_number), change.version_id)
    return found


def by_version(history: Iterable[Change]) -> dict[int, list[Try]]:
    tries = defaultdict(list)
    for each, version_id in of_tries(history).items():
        tries[version_id].append(each)
    return tries


def changes_between_tries(db: Database, history: Iterable[Change]) -> Iterator[str]:
    """A sentence for each time that these tries went on with other code."""
    tries = of_tries(history).items()
    moves = {(old, new): each for (_, old), (each, new) in reversed(list(pairwise(tries))) if old != new}
    for (old, new), (key, number) in reversed(moves.items()):
        if changed := _difference(db, old, new):
            move = f"from {describe(db, old)} to {describe(db, new)}"
            yield f"The code changed before try {number} of {key}, {move}: {changed}."


def _difference(db: Database, old_id: int, new_id: int) -> str | None:
    """None if the two differ only in data, or in a commit that changed no code of the source."""
    old, new = versions.load(db, old_id), versions.load(db, new_id)
    if old.file.snapshot and new.file.snapshot:
        paths = snapshots.load(db, old.file.snapshot).changed_code(snapshots.load(db, new.file.snapshot))
    else:
        paths = [new.file.path] * (old.file.text != new.file.text)
    own = new.file.path
    if not db.shows_source(new.file.source) and set(paths) - {own, os.path.relpath(own, new.file.root)}:
        # The other files may be those of hidden DAGs.
        return "files of its source differ"
    if paths:
        return f"{listing(paths, most=6)} {'differ' if paths[1:] else 'differs'}"
    return "its files are the same, but gave another DAG" if old.graph != new.graph else None
