"""Counting the runs that unpausing a DAG would start."""

import math
import time
from contextlib import nullcontext
from typing import NamedTuple

from turnout import settings
from turnout.analysis.why.reader import PLAIN, Reader
from turnout.control import owners
from turnout.core import assets, timetables
from turnout.core.errors import UserError, listing
from turnout.core.records import SCHEDULER
from turnout.core.ticks import Cron
from turnout.core.timetables import Plan
from turnout.operations.dags.timetables import evaluate
from turnout.operations.workspace import Workspace
from turnout.parsing.timetables import calculated
from turnout.runner.ipc.protocol import AskTimetable
from turnout.store import assets as stored_assets
from turnout.store import backfills, imports, ownership, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database

# This many runs are worked out one by one, as the scheduler would.
_MOST_PLANNED = 1000


class Scheduled(NamedTuple):
    """The runs that a schedule calls for by now."""

    number: int = 0
    # "about " or "at least ", if there are too many to work out one by one.
    qualifier: str = ""
    first_date: float | None = None
    # Why the timetable gave no answer.
    error: str | None = None


class Backlog(NamedTuple):
    scheduled: Scheduled
    # Whether the events that it has been sent meet its condition.
    by_assets: bool
    queued: int
    # None if max_active_runs holds none of them back.
    at_a_time: int | None

    @property
    def total(self) -> int:
        return self.scheduled.number + self.by_assets + self.queued

    @property
    def is_catching_up(self) -> bool:
        return bool(self.scheduled.error) or self.scheduled.number > 1

    def __bool__(self) -> bool:
        return bool(self.total or self.scheduled.error)

    def __str__(self) -> str:
        return self.in_words(PLAIN)

    def in_words(self, reader: Reader) -> str:
        """Completes "unpausing it starts ..."."""
        count, qualifier, first_date, error = self.scheduled
        parts = ["an unknown number of scheduled runs"] if error else []
        if first_date is not None:
            dates = f"{'from' if count > 1 else 'for'} {reader.date(first_date)}"
            parts += [f"{qualifier}{_runs(count, 'scheduled')} ({dates})"]
        parts += ["1 run for the asset events that it has had"] * self.by_assets
        parts += [_runs(self.queued, "queued")] * bool(self.queued)
        pace = "" if self.at_a_time is None else f", {self.at_a_time:,} at a time"
        return listing(parts) + pace if parts else "no run now"


def of(db: Database, dag: DagRecord, workspace: Workspace | None = None) -> Backlog:
    """A custom timetable is asked in a process that imports its file. That is the workspace's, if one is given."""
    timing, due = dag.timing, ownership.count_waiting(db, dag.dag_id)
    # A backfill has a max_active_runs of its own.
    of_backfills = sum(
        count
        for each, count in due.items()
        if each and (backfill := backfills.get(db, each)) and not backfill.is_paused
    )
    if timing.max_active_runs < 1:
        return Backlog(Scheduled(), False, of_backfills, None)
    scheduled, by_assets = Scheduled(), False
    if dag.is_active and settings.flag("scheduler", "use_job_schedule"):
        scheduled, condition = _scheduled(db, dag, workspace), timing.asset_condition
        by_assets = condition is not None and assets.is_met(condition, stored_assets.undelivered(db, dag.dag_id))
    is_limited = scheduled.number + by_assets + due.get(None, 0) > timing.max_active_runs
    return Backlog(
        scheduled, by_assets, due.get(None, 0) + of_backfills, timing.max_active_runs if is_limited else None
    )


def remarks(db: Database, dag: DagRecord, waiting: Backlog) -> list[str]:
    """What else someone who unpauses the DAG should know."""
    found = [waiting.scheduled.error] if waiting.scheduled.error else []
    if left := [run.run_id for run in imports.left_runs(db, dag.dag_id)]:
        found.append(f"{listing(left)} had not ended in Airflow at the last import. Later, run: turnout migrate import")
    if waiting and not owners.is_alive(SCHEDULER):
        found.append("No scheduler is running, so nothing starts until you start one: turnout scheduler")
    return found


def _scheduled(db: Database, dag: DagRecord, workspace: Workspace | None) -> Scheduled:
    now, last = time.time(), dag.last_interval
    taken = runs.dates_taken(db, dag.dag_id, last.start if last else -math.inf, now)
    work = AskTimetable(dag_id=dag.dag_id, last=last, most=_MOST_PLANNED + len(taken), due_by=now)
    try:
        plans = _plans(db, dag, work, workspace)
    except UserError as error:
        return Scheduled(error=str(error))
    taken = {round(date, 5) for date in taken}
    if not (dates := [plan.interval.start for plan in plans if round(plan.interval.start, 5) not in taken]):
        return Scheduled()
    if len(plans) < work.most:
        return Scheduled(len(dates), "", dates[0])
    end = dag.timing.window.end
    if (rest := _ticks_between(dag.timing.schedule, plans[-1].run_after, min(now, end or now))) is None:
        return Scheduled(len(dates), "at least ", dates[0])
    taken_later = sum(date > plans[-1].interval.start for date in taken)
    return Scheduled(len(dates) + max(rest - taken_later, 0), "about ", dates[0])


def _plans(db: Database, dag: DagRecord, work: AskTimetable, workspace: Workspace | None) -> tuple[Plan, ...]:
    if isinstance(dag.timing.schedule, timetables.Custom):
        _, graph, file = versions.load(db, dag.version_id)
        with nullcontext(workspace) if workspace else Workspace() as place:
            return evaluate(place, graph, file, work).plans
    if (planned := calculated(dag.timing.schedule, dag.timing.window, work)).error:
        raise UserError(planned.error)
    return planned.plans


def _ticks_between(schedule: timetables.Schedule, after: float, until: float) -> int | None:
    """None if only working out each of them would tell."""
    if not isinstance(schedule, timetables.Trigger | timetables.Intervals):
        return None
    ticks = timetables.ticks_of(schedule)
    if isinstance(ticks, Cron):
        return ticks.count(after, until)
    return int((until - after) // length) if (length := ticks.fixed_length) else None


def _runs(count: int, kind: str) -> str:
    return f"{count:,} {kind} run{'s' * (count != 1)}"
