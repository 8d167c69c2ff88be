"""What a DAG's `schedule` argument means, and the runs that follow from it."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from turnout import settings
from turnout.core import timetables
from turnout.core.timetables import Interval, Plan, Window
from turnout.sdk import dates
from turnout.sdk.assets.declarations import BaseAsset
from turnout.sdk.timetables import periodic, simple, units
from turnout.sdk.timetables.assets import AssetOrTimeSchedule, AssetTriggeredTimetable
from turnout.sdk.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG

_UNRESTRICTED = TimeRestriction(None, None, catchup=True)


def timetable_for(schedule: Any, timezone: tzinfo, dialect: int) -> Timetable:
    if isinstance(schedule, Timetable):
        return schedule
    if isinstance(schedule, str):
        return _from_text(schedule, timezone, dialect)
    if units.is_delta(schedule):
        if _has_intervals("create_delta_data_intervals", dialect):
            return periodic.DeltaDataIntervalTimetable(schedule)
        return periodic.DeltaTriggerTimetable(schedule)
    is_collection = isinstance(schedule, list | tuple | set | frozenset)
    if schedule is None or (is_collection and not schedule):
        return simple.NullTimetable()
    if isinstance(schedule, BaseAsset) or (is_collection and all(isinstance(each, BaseAsset) for each in schedule)):
        return AssetTriggeredTimetable(schedule)
    if isinstance(schedule, type) and issubclass(schedule, Timetable):
        raise TypeError(f"The schedule is a class. Pass an instance of it: {schedule.__name__}(...).")
    raise TypeError(
        f"{schedule!r} is not a schedule. Use a cron expression, a timedelta, a timetable, a list of assets, or None."
    )


def _from_text(schedule: str, timezone: tzinfo, dialect: int) -> Timetable:
    if schedule == "@once":
        return simple.OnceTimetable()
    if schedule == "@continuous":
        return simple.ContinuousTimetable()
    if _has_intervals("create_cron_data_intervals", dialect):
        return periodic.CronDataIntervalTimetable(schedule, timezone)
    return periodic.CronTriggerTimetable(schedule, timezone=timezone)


def _has_intervals(setting: str, dialect: int) -> bool:
    return dialect == 2 if settings.lookup("scheduler", setting) is None else settings.flag("scheduler", setting)


def window(dag: "DAG") -> Window:
    """Returns the DAG's start and end. If it has none of its own, it spans the dates of its tasks."""
    starts, ends = _times(dag, "_start_date"), _times(dag, "_end_date")
    is_open_ended = dag._end_date is None and len(ends) < len(dag.tasks)
    return Window(min(starts, default=None), None if is_open_ended else max(ends, default=None), bool(dag.catchup))


def _times(dag: "DAG", attribute: str) -> list[float]:
    found = (getattr(owner, attribute, None) for owner in ([dag] if getattr(dag, attribute) else dag.tasks))
    return [date.timestamp() for date in found if isinstance(date, datetime)]


def next_info(
    dag: "DAG", last: DataInterval | None, *, restricted: bool = True, between: Window | None = None
) -> DagRunInfo | None:
    restriction = TimeRestriction.of(between or window(dag)) if restricted else _UNRESTRICTED
    info = dag.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
    if not (info is None or isinstance(info, DagRunInfo)):
        raise TypeError(
            f"{type(dag.timetable).__name__}.next_dagrun_info returned {info!r}. "
            "Return DagRunInfo.interval(start, end), DagRunInfo.exact(at) or None."
        )
    return info


def infos_between(dag: "DAG", earliest: datetime | None, latest: datetime, *, align: bool) -> Iterator[DagRunInfo]:
    """Yields the runs between two logical dates. Without `align`, one starts at `earliest` even if off the schedule."""
    if not (earliest := earliest or dates.from_timestamp(window(dag).start)):
        raise ValueError(f"{dag.dag_id} has no start_date, so give the first date.")
    start, end = dates.coerce_datetime(earliest), dates.coerce_datetime(latest)
    between = Window(start.timestamp(), end.timestamp(), catchup=True)
    info = next_info(dag, None, between=between)
    if not align and not (info and info.logical_date == start):
        yield DagRunInfo.interval(start, (info.logical_date or info.run_after) if info else end)
    while info:
        yield info
        info = next_info(dag, info.data_interval, between=between)


def next_run(dag: "DAG", last: Interval | None, between: Window | None = None) -> Plan | None:
    """Like the core's next_run, but for any timetable. It takes no `now`, since custom timetables read the clock."""
    info = next_info(dag, DataInterval.of(last) if last else None, between=between)
    plan = info.in_seconds() if info else None
    if plan and last and plan.interval.start <= last.start:
        raise ValueError(
            f"{type(dag.timetable).__name__}.next_dagrun_info gave a run that is no later than the last one. "
            "Work it out from last_automated_data_interval."
        )
    return plan


def manual_interval(dag: "DAG", at: float) -> Interval:
    """Like the core's manual_interval, but for any timetable."""
    return DataInterval(*dag.timetable.infer_manual_data_interval(run_after=dates.from_timestamp(at))).in_seconds()


def following(timetable: Timetable, date: datetime) -> "dates.DateTime | None":
    """Returns the first logical date after the given one, ignoring the DAG's start and end."""
    timetable = _by_time(timetable)
    if isinstance(timetable, periodic.PeriodicTimetable):
        return timetable._get_next(date)
    if not timetable.periodic:
        return None
    last = DataInterval.exact(dates.coerce_datetime(date))
    info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=_UNRESTRICTED)
    return info.logical_date if info else None


def previous(timetable: Timetable, date: datetime) -> "dates.DateTime | None":
    """Returns the last logical date before the given one, or None for a custom timetable, which cannot tell."""
    timetable = _by_time(timetable)
    if isinstance(timetable, periodic.PeriodicTimetable):
        return timetable._get_prev(date)
    if isinstance(timetable, periodic.MultipleCronTriggerTimetable):
        return max(each._get_prev(date) for each in timetable._timetables)
    if isinstance(schedule := timetable._frozen(), timetables.Events):
        moment = dates.make_aware(date).timestamp()
        return dates.from_timestamp(max((time for time in schedule.times if time < moment), default=None))
    return None


def _by_time(timetable: Timetable) -> Timetable:
    return timetable.timetable if isinstance(timetable, AssetOrTimeSchedule) else timetable
