"""The pieces of sentences that name assets, DAGs, runs and tasks."""

from collections.abc import Iterable, Sequence

from turnout.analysis.why.explanation import Mention, Sentence
from turnout.core.assets import ByName, ByUri, Target, name_of
from turnout.core.states import TaskKey
from turnout.store import assets
from turnout.store.db.database import Database

Parts = list[str | Mention]


def sentence(*parts: str | Mention) -> Sentence:
    return Sentence(tuple(filter(None, parts)))


def dag(dag_id: str) -> Mention:
    return Mention(dag_id, dag_id)


def run(dag_id: str, run_id: str) -> Parts:
    return ["the run ", Mention(run_id, dag_id, run_id), " of ", dag(dag_id)]


def task(dag_id: str, run_id: str, key: TaskKey) -> Mention:
    return Mention(str(key), dag_id, run_id, key)


def asset(db: Database, target: Target) -> str | Mention:
    """A reference stands for the asset that some DAG declares."""
    known = assets.declared(db, target) if isinstance(target, ByName | ByUri) else target
    return Mention(known.name, asset=assets.key_of(known)) if known else f"{name_of(target)} (which no DAG declares)"


def joined(items: Iterable[Sequence[str | Mention]], word: str, left_out: int = 0) -> Parts:
    """`a`, `a and b`, or `a, b and 9 more`."""
    listed = [*items, *[[f"{left_out:,} more"]] * bool(left_out)]
    parts: Parts = []
    for place, item in enumerate(listed):
        parts += [f" {word} " if place == len(listed) - 1 else ", "] * bool(place)
        parts += item
    return parts
