"""Pausing and unpausing a DAG."""

import time
from typing import NamedTuple

from turnout import settings
from turnout.control import owners
from turnout.core import assets, timetables
from turnout.core.records import SCHEDULER
from turnout.core.timetables import Interval, Plan
from turnout.operations.actor import Actor
from turnout.operations.dags import stored
from turnout.store import assets as stored_assets
from turnout.store import dags, runs, searches, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.searches import Condition, Search

_MOST_COUNTED = 1000


class Backlog(NamedTuple):
    """The runs that wait for a paused DAG to be unpaused."""

    queued: int
    # The runs that its schedule or its assets call for by now. None for a custom timetable, which takes an import.
    due: int | None

    @property
    def is_catching_up(self) -> bool:
        return self.due is None or self.due > 1

    def __bool__(self) -> bool:
        return bool(self.queued) or self.due != 0

    def __str__(self) -> str:
        """Completes "unpausing it starts ..."."""
        if self.due is None:
            due = "every run that its timetable has missed"
        else:
            due = f"{'at least ' * (self.due >= _MOST_COUNTED)}{self.due:,} scheduled run{'s' * (self.due != 1)}"
        queued = f"{self.queued:,} queued run{'s' * (self.queued != 1)}"
        return " and ".join([due] * (self.due != 0) + [queued] * bool(self.queued)) or "no run"


def backlog(db: Database, dag: DagRecord) -> Backlog:
    queued = searches.count_runs(
        db, Search([Condition("dag_id", "in", [dag.dag_id]), Condition("state", "in", ["queued"])])
    )
    timing, now = dag.timing, time.time()
    if not (dag.is_active and settings.flag("scheduler", "use_job_schedule")):
        return Backlog(queued, 0)
    if isinstance(timing.schedule, timetables.Custom):
        return Backlog(queued, None if timing.window.catchup else 0)

    def next_due(last: Interval | None) -> Plan | None:
        plan = timetables.next_run(timing.schedule, timing.window, last, now)
        return plan if plan and plan.run_after <= now else None

    dates = [plan.interval.start for plan in timetables.runs_ahead(next_due, dag.last_interval, _MOST_COUNTED)]
    if 0 < len(dates) < _MOST_COUNTED:
        dates = [*set(dates) - runs.dates_taken(db, dag.dag_id, dates[0], dates[-1])]
    by_assets = timing.asset_condition and assets.is_met(
        timing.asset_condition, stored_assets.undelivered(db, dag.dag_id)
    )
    return Backlog(queued, len(dates) + bool(by_assets))


def set_paused(actor: Actor, db: Database, dag_id: str, paused: bool) -> None:
    """While a DAG is paused, its running tasks go on and no other starts. Its subdags are paused with it."""
    with db.transaction():
        for each in with_subdags(db, dag_id):
            dags.set_paused(db, each, paused)
        actor.audit(db, "paused the DAG" if paused else "unpaused the DAG", dag_id)
    owners.wake(SCHEDULER)


def set_paused_if_changed(actor: Actor, db: Database, dag_id: str, paused: bool) -> None:
    if stored.dag(db, dag_id).is_paused != paused:
        set_paused(actor, db, dag_id, paused)


def with_subdags(db: Database, dag_id: str) -> list[str]:
    tasks = versions.load(db, dag.version_id).graph.tasks if (dag := dags.get(db, dag_id)) else ()
    return [dag_id, *(each for task in tasks if task.subdag for each in with_subdags(db, task.subdag))]
