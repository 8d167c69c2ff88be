"""Which assets a DAG's next run still waits for."""

from turnout.analysis.why.explanation import Sentence
from turnout.core import assets
from turnout.core.assets import AllOf, AnyOf, AssetEvent, Condition
from turnout.core.timetables import Never
from turnout.operations.dependencies import mentions
from turnout.operations.dependencies.mentions import Parts, joined, sentence
from turnout.store import assets as stored_assets
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database

_MOST_NAMED = 6


def of_dag(db: Database, dag: DagRecord | None) -> Sentence | None:
    """None for a DAG that is not scheduled on assets."""
    if not (dag and dag.is_active and (condition := dag.timing.asset_condition)):
        return None
    updates = stored_assets.undelivered(db, dag.dag_id)
    if assets.is_met(condition, updates):
        when = "it is unpaused" if dag.is_paused else "its max_active_runs allows"
        return sentence(f"The DAG has the updates that it waits for, and runs as soon as {when}.")
    return sentence("The DAG's next run ", *wait(db, dag, condition, updates))


def wait(db: Database, dag: DagRecord, condition: Condition, updates: list[AssetEvent]) -> Parts:
    """Completes "its next run ...", for a condition that the updates do not meet."""
    arrived = list(dict.fromkeys(each for each in assets.targets(condition) if assets.is_met(each, updates)))
    named = ([mentions.asset(db, each)] for each in arrived[:_MOST_NAMED])
    verb = "has" if len(arrived) == 1 else "have"
    done = [" ", *joined(named, "and", len(arrived[_MOST_NAMED:])), f" {verb} been updated."] if arrived else []
    return [
        "waits for ",
        *_missing(db, condition, updates),
        " to be updated." if isinstance(dag.timing.schedule, Never) else " to be updated, or for its schedule.",
        *done,
        " While the DAG is paused, it misses updates." * dag.is_paused,
    ]


def summary(condition: Condition, *, is_nested: bool = False) -> str:
    """As it would be written in a DAG file: `orders & (rates | estimates)`."""
    if not isinstance(condition, AllOf | AnyOf):
        return assets.name_of(condition)
    is_many = len(condition.terms) > 1
    terms = (summary(term, is_nested=is_nested or is_many) for term in condition.terms)
    text = (" & " if isinstance(condition, AllOf) else " | ").join(terms)
    return f"({text})" if is_nested and is_many else text


def _missing(db: Database, condition: Condition, updates: list[AssetEvent], *, is_nested: bool = False) -> Parts:
    if not isinstance(condition, AllOf | AnyOf):
        return [mentions.asset(db, condition)]
    unmet = [term for term in condition.terms if not assets.is_met(term, updates)]
    is_many = len(unmet) > 1
    terms = (_missing(db, term, updates, is_nested=is_nested or is_many) for term in unmet[:_MOST_NAMED])
    parts = joined(terms, "and" if isinstance(condition, AllOf) else "or", len(unmet[_MOST_NAMED:]))
    return ["(", *parts, ")"] if is_nested and is_many else parts
