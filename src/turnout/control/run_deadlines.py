"""Giving a run its deadlines. They are stored with it, so they hold while it is queued, and across restarts."""

import time

from msgspec.structs import replace

from turnout.core.deadlines import next_due, timers_of
from turnout.core.graph import Graph
from turnout.core.records import SCHEDULER, RunRecord
from turnout.store.alerts import deadlines, history, misses
from turnout.store.alerts.deadlines import RunDeadlines
from turnout.store.db.database import Database


def add(db: Database, run: RunRecord, graph: Graph, not_before: float = 0.0) -> bool:
    """For a new run, in the transaction that stores it. Returns whether its DAG has deadlines."""
    if has_any := graph.has_deadlines:
        _store(db, run, graph, run.owner or SCHEDULER, not_before)
    return has_any


def follow(db: Database, run: RunRecord, graph: Graph, owner: str, *, is_new: bool) -> None:
    """For a run that has been taken, or has moved to another version. Call it in a transaction.

    Unless the run is beginning for the first time, it gets no deadline that has passed, so a clearing alerts nobody.
    """
    misses.hand_over(db, run.id, owner)
    stored = deadlines.get(db, run.id)
    if stored and stored.version_id == run.version_id and not stored.errors:
        deadlines.put(db, replace(stored, owner=owner))
    elif stored:
        unchecked_since = min(time.time(), next_due(stored.timers) or time.time())
        keeps = is_new or stored.alerts_needing_code
        _store(db, run, graph, owner, stored.not_before if keeps else max(stored.not_before, unchecked_since))
    elif run.backfill_id is None and run.run_type != "backfill":
        _store(db, run, graph, owner, run.queued_at if is_new else time.time())


def _store(db: Database, run: RunRecord, graph: Graph, owner: str, not_before: float) -> None:
    most = max((each.max_runs for each in graph.deadlines), default=0)
    timers = timers_of(graph, run, history.durations(db, run.dag_id, most) if most else ())
    deadlines.put(db, RunDeadlines(run.id, owner, run.version_id, not_before, timers))
