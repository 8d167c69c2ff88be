"""The runs that a DAG's schedule will make. No DAG file is imported."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from turnout.core import timetables
from turnout.core.ticks import Cron, Delta
from turnout.core.timetables import Interval, Plan, Schedule, Window

# The most runs to work out one by one, for a schedule whose ticks cannot be counted.
_MOST = 300
# Ticks are counted up to this much before a midnight, since one at midnight belongs to the next day.
_JUST_BEFORE = 0.001


class PlannedRuns(NamedTuple):
    # For each day.
    counts: list[int]
    # The logical date of the last that is counted, if more follow.
    cut_at: float | None = None


def by_day(
    schedule: Schedule, window: Window, last: Interval | None, midnights: Sequence[float], now: float
) -> PlannedRuns | None:
    """Counts those whose logical dates lie between each two midnights. None if only running the DAG would tell."""
    if isinstance(schedule, timetables.Custom | timetables.Continuous):
        return None
    first = timetables.next_run(schedule, window, last, now)
    if first and (counts := _counted(schedule, window, first, midnights)):
        return PlannedRuns(counts)
    # Once the first is made, none is missed.
    dates, plan, rest = list[float](), first, Window(None, window.end, catchup=True)
    while plan and plan.interval.start < midnights[-1] and len(dates) <= _MOST:
        dates.append(plan.interval.start)
        plan = timetables.next_run(schedule, rest, plan.interval, now)
    before = [bisect.bisect_left(dates, each) for each in midnights]
    is_cut = plan and plan.interval.start < midnights[-1]
    return PlannedRuns([b - a for a, b in itertools.pairwise(before)], dates[-1] if is_cut else None)


def _counted(schedule: Schedule, window: Window, first: Plan, midnights: Sequence[float]) -> list[int] | None:
    if not isinstance(schedule, timetables.Trigger | timetables.Intervals):
        return None
    ticks = timetables.ticks_of(schedule)
    covers = schedule.covers if isinstance(schedule, timetables.Trigger) else Delta()
    if any(isinstance(each, Delta) and each != Delta() and not each.fixed_length for each in (ticks, covers)):
        return None
    # How long a run's tick is after its logical date.
    lag = covers.fixed_length or 0.0
    origin, end = first.interval.start + lag, math.inf if window.end is None else window.end

    def between(after: float, until: float) -> int:
        after, until = max(after, origin - _JUST_BEFORE), min(until, end)
        if until <= after:
            return 0
        if isinstance(ticks, Cron):
            return ticks.count(after, until)
        length = ticks.fixed_length or math.inf
        return math.floor((until - origin) / length) - math.floor((after - origin) / length)

    return [between(*day) for day in itertools.pairwise(each + lag - _JUST_BEFORE for each in midnights)]
