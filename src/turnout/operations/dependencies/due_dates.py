"""What a DAG's schedule says about a run that does not exist. No DAG file is imported."""

import math
import time
from typing import NamedTuple

from turnout.analysis.why.reader import Reader
from turnout.core import timetables
from turnout.core.timetables import (
    Continuous,
    Custom,
    DeltaIntervals,
    DeltaTrigger,
    Interval,
    Never,
    Once,
    Plan,
    Window,
)
from turnout.operations.dags import dag_details
from turnout.store.dags import DagRecord

_MOST_TICKS = 1000


class Outlook(NamedTuple):
    # It completes "there is no run because ...". None if the run is due.
    because: str | None
    # Whether the schedule may still make the run.
    is_coming: bool = True


def outlook(dag: DagRecord, date: float | None, reader: Reader) -> Outlook:
    """For the run with this logical date or, without one, for the next."""
    schedule, window = dag.timing.schedule, dag.timing.window
    if isinstance(schedule, Never):
        if dag.timing.asset_condition:
            return Outlook(
                "it is scheduled on assets, so a run's logical date is the moment at which it is made", False
            )
        return Outlook("it has no schedule, and runs only when it is triggered", False)
    if isinstance(schedule, Custom):
        advice = reader.advice("To ask it", "dags", "next-execution", dag.dag_id)
        return Outlook(f"its own timetable, {schedule.class_name}, decides which runs there are. {advice}")
    try:
        plan = upcoming = dag_details.next_run(dag)
        if date is not None:
            plan = _first_from(dag, date, upcoming)
    except (OverflowError, ValueError) as error:
        return Outlook(f"its schedule cannot be followed: {error}", False)
    named = f"its schedule, {timetables.summary(schedule)},"
    if date is not None:
        if window.start is not None and (plan.run_after if plan else date) < window.start:
            return Outlook(f"that is before its start_date, {reader.time(window.start)}", False)
        if window.end is not None and date > window.end:
            return Outlook(f"that is after its end_date, {reader.time(window.end)}", False)
        if not plan or not _is_same(plan.interval.start, date):
            following = f". The next that it gives is {reader.date(plan.interval.start)}" if plan else ""
            return Outlook(f"{named} never gives that logical date{following}", False)
        if not upcoming or (date < upcoming.interval.start and not _is_same(date, upcoming.interval.start)):
            return Outlook(_passed(dag, date, reader), False)
    if not plan:
        end = f"its end_date, {reader.time(window.end)}, has passed" if window.end is not None else None
        return Outlook(end or f"{named} calls for no more runs", False)
    if plan.run_after > time.time():
        return Outlook(f"by {named} it is not due until {reader.time(plan.run_after)}")
    return Outlook(None)


def logical_date_at(dag: DagRecord, run_after: float) -> float:
    """Of the scheduled run that falls due at this time. Airflow 3 names a run by that time, and not by its date."""
    if isinstance(dag.timing.schedule, Custom):
        return run_after
    try:
        interval = timetables.manual_interval(dag.timing.schedule, run_after)
    except (OverflowError, ValueError):
        return run_after
    return interval.start if _is_same(interval.end, run_after) else run_after


def _passed(dag: DagRecord, date: float, reader: Reader) -> str:
    cause = "" if dag.timing.window.catchup else ", and without catchup it does not go back"
    dates = "--from-date", (written := Reader().date(date)), "--to-date", written
    on_page = "The run can be made under Backfills."
    advice = reader.advice("To make the run", "backfill", "create", "--dag-id", dag.dag_id, *dates, on_page=on_page)
    return f"its schedule has moved past that date{cause}. {advice}"


def _first_from(dag: DagRecord, date: float, upcoming: Plan | None) -> Plan | None:
    """The schedule's first run whose logical date is not before this one, as if the DAG had no start or end date."""
    schedule, now = dag.timing.schedule, time.time()
    window, last = Window(date, catchup=True), None
    if isinstance(schedule, Once | Continuous):
        return upcoming if upcoming and upcoming.interval.start >= date else None
    if isinstance(schedule, DeltaTrigger | DeltaIntervals):
        # Its ticks are counted from the runs that it has made, or is about to.
        known = upcoming.interval if upcoming else dag.last_interval
        if known and (length := schedule.every.fixed_length):
            shift = math.ceil(round((date - known.start) / length, 9)) * length
            return Plan(Interval(known.start + shift, known.end + shift), known.end + shift)
        window = Window(dag.timing.window.start or date, catchup=True)
    for _ in range(_MOST_TICKS):
        plan = timetables.next_run(schedule, window, last, now)
        if not plan or plan.interval.start > date or _is_same(plan.interval.start, date):
            return plan
        last = plan.interval
    raise ValueError("that date is too many of its runs away")


def _is_same(one: float, other: float) -> bool:
    return round(one, 6) == round(other, 6)
