"""Schedules as plain data, and the runs that they call for. Times are seconds since the epoch."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from turnout.core.ticks import Cron, Delta, Ticks

# With no start date, a tick still gets its run if it is at most this many seconds ago.
_SHORTEST_GRACE = 300.0
# Some DAGs without catchup start at datetime.min, where looking for a tick would go outside the calendar.
_YEAR_1000 = -30610224000.0


class Interval(NamedTuple):
    start: float
    end: float


class Plan(Struct, frozen=True, array_like=True):
    """A run to make once `run_after` has come. The start of its interval is its logical date."""

    interval: Interval
    run_after: float


class Window(Struct, frozen=True, omit_defaults=True):
    """The dates between which a DAG is scheduled, and whether the runs that it missed are made up."""

    start: float | None = None
    end: float | None = None
    catchup: bool = False


class _Schedule(Struct, frozen=True, omit_defaults=True):
    pass


class Never(_Schedule, frozen=True, tag="Never"):
    pass


class Once(_Schedule, frozen=True, tag="Once"):
    pass


class Continuous(_Schedule, frozen=True, tag="Continuous"):
    """A run starts when the one before it has ended."""


class CronTrigger(_Schedule, frozen=True, tag="CronTrigger"):
    """A run at each tick, whose interval reaches back by `covers`."""

    cron: Cron
    covers: Delta = Delta()
    # With no start date: whether the latest past tick gets a run, or for how many seconds after it.
    run_immediately: bool | float = False


class SeveralCrons(_Schedule, frozen=True, tag="SeveralCrons"):
    triggers: tuple[CronTrigger, ...]


class DeltaTrigger(_Schedule, frozen=True, tag="DeltaTrigger"):
    every: Delta
    covers: Delta = Delta()


class CronIntervals(_Schedule, frozen=True, tag="CronIntervals"):
    """A run for the time between each two ticks, once that time is over."""

    cron: Cron


class DeltaIntervals(_Schedule, frozen=True, tag="DeltaIntervals"):
    every: Delta


class Events(_Schedule, frozen=True, tag="Events"):
    """`times` are in order. With `restrict_manual_runs`, a manual run is for the latest of them."""

    times: tuple[float, ...]
    restrict_manual_runs: bool = False
    description: str | None = None


class Custom(_Schedule, frozen=True, tag="Custom"):
    """A timetable class of the user's own. Only a process that has imported the DAG file can work out its runs."""

    class_name: str
    summary: str


Trigger = CronTrigger | DeltaTrigger
Intervals = CronIntervals | DeltaIntervals
Schedule = Never | Once | Continuous | Trigger | SeveralCrons | Intervals | Events | Custom


def summary(schedule: Schedule) -> str:
    match schedule:
        case Never():
            return "None"
        case Once():
            return "@once"
        case Continuous():
            return "@continuous"
        case CronTrigger(cron) | CronIntervals(cron):
            return cron.expression
        case SeveralCrons(triggers):
            return ", ".join(map(summary, triggers))
        case DeltaTrigger(every) | DeltaIntervals(every):
            return str(every)
        case Events():
            return schedule.description or f"{len(schedule.times)} events"
        case Custom():
            return schedule.summary


def ticks_of(schedule: Trigger | Intervals) -> Cron | Delta:
    return schedule.cron if isinstance(schedule, CronTrigger | CronIntervals) else schedule.every


def next_run(
    schedule: Schedule, window: Window, last: Interval | None, now: float, ticks: Ticks | None = None
) -> Plan | None:
    """The run that follows the scheduled run whose interval was `last`, or None if there will be no more.

    Keep the plan until it is due. Without catchup, a later call may skip that run.
    `ticks` replace the schedule's own.
    """
    interval: Interval | None
    if not window.catchup and window.start is not None and window.start < _YEAR_1000:
        window = Window(_YEAR_1000, window.end)
    match schedule:
        case Never():
            interval = None
        case Once():
            interval = None if last else _instant(now if window.start is None else window.start, window)
        case Continuous():
            start = last.end if last else now if window.start is None else window.start
            # Runs are at least a second apart, or a DAG that fails at once would fill the disk with them.
            end = max(start + bool(last), now)
            interval = Interval(start, end) if _is_within(end, window) else None
        case CronTrigger() | DeltaTrigger():
            interval = _next_trigger(schedule, ticks or ticks_of(schedule), window, last, now)
        case SeveralCrons(triggers):
            interval = _pick([_next_trigger(each, each.cron, window, last, now) for each in triggers], window, now)
        case CronIntervals() | DeltaIntervals():
            interval = _next_interval(schedule, ticks or ticks_of(schedule), window, last, now)
        case Events(times):
            interval = _next_event(times, window, last, now)
        case Custom():
            raise _needs_the_file(schedule)
    return Plan(interval, interval.end) if interval else None


def runs_ahead(
    following: Callable[[Interval | None], Plan | None], last: Interval | None, most: int, due_by: float | None = None
) -> tuple[Plan, ...]:
    plans: list[Plan] = []
    while len(plans) < most and (plan := following(plans[-1].interval if plans else last)):
        if due_by is not None and plan.run_after > due_by:
            break
        plans.append(plan)
    return tuple(plans)


def manual_interval(schedule: Schedule, at: float, ticks: Ticks | None = None) -> Interval:
    """The data interval of a run that is triggered for the given time."""
    match schedule:
        case CronTrigger() | DeltaTrigger():
            return Interval(schedule.covers.before(at), at)
        case SeveralCrons(triggers):
            return min(manual_interval(each, at) for each in triggers)
        case CronIntervals() | DeltaIntervals():
            ticks = ticks or ticks_of(schedule)
            end = ticks.at_or_before(at)
            if math.isfinite(start := ticks.before(end)):
                return Interval(start, end)
        case Events(times, restrict_manual_runs=True) if times:
            at = times[max(bisect.bisect_right(times, at) - 1, 0)]
        case Custom():
            raise _needs_the_file(schedule)
    return Interval(at, at)


def _needs_the_file(schedule: Custom) -> TypeError:
    return TypeError(f"The runs of {schedule.class_name} can be worked out only where its DAG file is imported.")


def _is_within(moment: float, window: Window) -> bool:
    return math.isfinite(moment) and (window.end is None or moment <= window.end)


def _instant(moment: float, window: Window) -> Interval | None:
    return Interval(moment, moment) if _is_within(moment, window) else None


def _next_trigger(
    schedule: Trigger, ticks: Ticks, window: Window, last: Interval | None, now: float
) -> Interval | None:
    bounds = [] if window.start is None else [ticks.at_or_after(window.start)]
    if last:
        bounds.append(ticks.after(last.end))
    tick = max(bounds) if bounds else _first_tick(schedule, ticks, now)
    # A run that is merely late keeps its time. Otherwise a timedelta would drift by every delay.
    if not window.catchup and tick < now and not (last and now < ticks.after(tick)):
        tick = max(tick, ticks.at_or_before(now))
    return Interval(schedule.covers.before(tick), tick) if _is_within(tick, window) else None


def _first_tick(schedule: Trigger, ticks: Ticks, now: float) -> float:
    past, coming = ticks.at_or_before(now), ticks.at_or_after(now)
    if math.isinf(past):
        return coming
    if isinstance(schedule, DeltaTrigger) or schedule.run_immediately is True:
        return past
    default_grace = max((coming - past) / 10 if math.isfinite(coming) else 0, _SHORTEST_GRACE)
    grace = default_grace if schedule.run_immediately is False else schedule.run_immediately
    return past if now - past <= grace else coming


def _pick(intervals: list[Interval | None], window: Window, now: float) -> Interval | None:
    """Returns the earliest interval or, without catchup, the latest of those that are due."""
    found = [each for each in intervals if each]
    due = [each for each in found if each.end <= now]
    return max(due) if due and not window.catchup else min(found, default=None)


def _next_interval(
    schedule: Intervals, ticks: Ticks, window: Window, last: Interval | None, now: float
) -> Interval | None:
    bounds = [] if window.start is None else [ticks.at_or_after(window.start)]
    if last:
        # The schedule may have been changed since that run, which must not be made again.
        resumed = ticks.at_or_before(last.end)
        bounds.append(resumed if resumed > last.start else ticks.after(last.start))
    if not (window.catchup and bounds):
        bounds.append(_latest_start(schedule, ticks, window, last, now))
    start = max(bounds) if max(bounds) > -math.inf else ticks.after(-math.inf)
    return Interval(start, end) if _is_within(start, window) and math.isfinite(end := ticks.after(start)) else None


def _latest_start(schedule: Intervals, ticks: Ticks, window: Window, last: Interval | None, now: float) -> float:
    """Returns the start of the most recent interval that is over."""
    if isinstance(schedule, CronIntervals):
        end = ticks.at_or_before(now)
        # Airflow passes over an interval that ends at a time which the clocks skipped. A first run starts where
        # Airflow's would; a DAG that is already running loses no interval.
        return end if not last and math.isfinite(end) and schedule.cron.is_displaced(end) else ticks.before(end)
    if length := schedule.every.fixed_length:
        return ticks.before(now - now % length)
    # Months differ in length, so they are counted from the DAG's own beginning.
    start = last.end if last else ticks.before(now) if window.start is None else window.start
    while start < (end := ticks.after(start)) < ticks.after(end) <= now:
        start = end
    return start


def _next_event(times: tuple[float, ...], window: Window, last: Interval | None, now: float) -> Interval | None:
    position = max(
        0 if window.start is None else bisect.bisect_left(times, window.start),
        0 if window.catchup else bisect.bisect_left(times, now),
        bisect.bisect_right(times, last.end) if last else 0,
    )
    return _instant(times[position], window) if position < len(times) else None
