"""sensor-never-aligned: no scheduled run of the other DAG has the logical date that a sensor looks for."""

import functools
import math
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.names import certainty
from turnout.analysis.subject import Subject
from turnout.analysis.wording import clock
from turnout.core import timetables as tt
from turnout.core.graph import Graph
from turnout.core.ticks import Cron

_QUARTER = 91 * 86400.0
# Each step passes over all dates of one schedule up to the next of the other, so few are needed to find a common one.
_STEPS = 100
_SAMPLES = 8


class _Dates(NamedTuple):
    """The logical dates of a schedule: the ticks of cron expressions less some seconds, or a regular series."""

    crons: tuple[tuple[Cron, float], ...] = ()
    start: float = 0.0
    every: float = 0.0

    def at_or_after(self, moment: float) -> float:
        if self.every:
            return self.start + math.ceil(round((moment - self.start) / self.every, 9)) * self.every
        return min(cron.at_or_after(moment + less) - less for cron, less in self.crons)

    def at_or_before(self, moment: float) -> float:
        if self.every:
            return self.start + math.floor(round((moment - self.start) / self.every, 9)) * self.every
        return max(cron.at_or_before(moment + less) - less for cron, less in self.crons)


def unaligned_sensors(subject: Subject, project: Project) -> Iterator[Finding]:
    graph, today = subject.graph, time.time() // 86400 * 86400
    sensors: dict[tuple[str, float], list[str]] = {}
    for task in graph.tasks:
        # A run that a task triggers may have any date.
        if task.senses and task.awaits and task.awaits.earlier_by is not None and task.senses not in project.triggered:
            sensors.setdefault((task.senses, task.awaits.earlier_by), []).append(task.task_id)
    if not sensors or not (own := _dates(graph)) or math.isinf(date := own.at_or_after(today)):
        return
    for (dag_id, earlier_by), (first, *others) in sensors.items():
        if not (other := project.by_id.get(dag_id)):
            continue
        message = f"{first} waits for a run of {dag_id} that is never scheduled. "
        message += f"In the run for {clock(date)}, it looks for the date {clock(date - earlier_by)}, and {dag_id} "
        severity = Severity.WARNING
        if other.schedule == tt.Never() and not other.parent and project.knows_all_triggers:
            message += "is started by assets." if other.asset_condition else "has no schedule."
            fix = f"schedule this DAG on an asset that {dag_id} updates, or give {first} an execution_date_fn"
        elif (end := other.window.end) is not None and end < date - earlier_by and _has_run_at(graph, date):
            message += f"has the end_date {clock(end)}."
            fix = f"move the end_date of {dag_id}, or remove {first}"
        elif (theirs := _dates(other)) and not _ever_meet(own, theirs, earlier_by, today):
            message += f"has the schedule {tt.summary(other.schedule)}"
            nearest = theirs.at_or_before(date)
            message += f", with a run for {clock(nearest)}." if math.isfinite(nearest) else "."
            fix = _fix(first, dag_id, own, theirs, today)
            # A series counts from its first run, which may be older than the start_date of today's file.
            if not (own.every or theirs.every):
                severity = certainty(subject, first, *others)
        else:
            continue
        where = subject.tasks[first].defined_at
        yield Finding(Code.SENSOR_NEVER_ALIGNED, severity, first, message, where, fix=fix, takes_along=tuple(others))


def _has_run_at(graph: Graph, date: float) -> bool:
    return graph.window.end is None or date <= graph.window.end


def _dates(graph: Graph) -> _Dates | None:
    """None if the dates depend on when the scheduler runs, or on code."""
    match graph.schedule:
        case tt.CronIntervals(cron):
            return _Dates(((cron, 0.0),))
        case tt.CronTrigger() | tt.SeveralCrons():
            triggers = graph.schedule.triggers if isinstance(graph.schedule, tt.SeveralCrons) else [graph.schedule]
            crons = [(each.cron, less) for each in triggers if (less := each.covers.fixed_length) is not None]
            return _Dates(tuple(crons)) if crons and len(crons) == len(triggers) else None
        case tt.DeltaIntervals(every) | tt.DeltaTrigger(every) if graph.window.catchup and every.fixed_length:
            if graph.window.start is not None and (plan := tt.next_run(graph.schedule, graph.window, None, 0)):
                return _Dates(start=plan.interval.start, every=every.fixed_length)
    return None


@functools.lru_cache(maxsize=4096)
def _ever_meet(own: _Dates, theirs: _Dates, earlier_by: float, today: float) -> bool:
    """It looks in each season, since two time zones may agree for only a part of the year."""
    for season in range(4):
        moment = today + season * _QUARTER
        for _ in range(_STEPS):
            if math.isinf(date := own.at_or_after(moment)):
                break
            moment = theirs.at_or_after(date - earlier_by) + earlier_by
            if math.isinf(moment):
                break
            if abs(moment - date) < 1e-6:
                return True
    return False


def _fix(sensor: str, dag_id: str, own: _Dates, theirs: _Dates, today: float) -> str:
    if (gap := _steady_gap(own, theirs, today)) is None:
        return f"give {sensor} an execution_date_fn that returns a date of {dag_id}, since no one execution_delta fits"
    if not gap:
        return f"remove the execution_delta of {sensor}"
    delta = timedelta(seconds=gap)
    amounts = {"days": delta.days, "hours": delta.seconds // 3600, "minutes": delta.seconds // 60 % 60}
    written = ", ".join(f"{unit}={count:g}" for unit, count in (amounts | {"seconds": gap % 60}).items() if count)
    return f"give {sensor} execution_delta=timedelta({written})"


@functools.lru_cache(maxsize=4096)
def _steady_gap(own: _Dates, theirs: _Dates, today: float) -> float | None:
    """The time back to the other DAG's latest date, if that is the same for runs throughout the year."""
    gaps = set()
    for season in range(4):
        date = today + season * _QUARTER
        for _ in range(_SAMPLES):
            if math.isfinite(date := own.at_or_after(date + 1)):
                gaps.add(date - theirs.at_or_before(date))
    return gap if len(gaps) == 1 and math.isfinite(gap := gaps.pop()) else None
