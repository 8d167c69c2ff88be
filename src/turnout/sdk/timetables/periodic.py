"""Timetables that repeat, by a cron expression or by a length of time."""

import math
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from turnout.core import timetables
from turnout.core.errors import did_you_mean
from turnout.core.ticks import PRESETS, Cron, Delta, Ticks
from turnout.sdk import dates
from turnout.sdk.exceptions import AirflowTimetableInvalid
from turnout.sdk.timetables import units
from turnout.sdk.timetables.base import BuiltInTimetable, seconds

if TYPE_CHECKING:
    from pendulum import DateTime

TimeZone = str | int | tzinfo

# The years 9000 and 1000 stand for infinity, where a cron expression's years have no further tick.
_NEVER = {math.inf: 221_845_392_000.0, -math.inf: -30_610_224_000.0}


def _date(moment: float) -> "DateTime":
    return dates.from_timestamp(_NEVER.get(moment, moment))


def _moment(date: datetime) -> float:
    moment = seconds(date)
    return math.copysign(math.inf, moment) if moment in _NEVER.values() else moment


class PeriodicTimetable(BuiltInTimetable):
    """The four stepping methods have Airflow's names, since users' subclasses call and override them."""

    def _own_ticks(self) -> Ticks:
        raise NotImplementedError

    def _get_next(self, current: datetime) -> "DateTime":
        return _date(self._own_ticks().after(_moment(current)))

    def _get_prev(self, current: datetime) -> "DateTime":
        return _date(self._own_ticks().before(_moment(current)))

    def _align_to_next(self, current: datetime) -> "DateTime":
        return _date(self._own_ticks().at_or_after(_moment(current)))

    def _align_to_prev(self, current: datetime) -> "DateTime":
        return _date(self._own_ticks().at_or_before(_moment(current)))

    def _ticks(self) -> Ticks:
        return _Steps(self)


class _Steps:
    """Adapts a timetable's stepping methods, with any overrides, to the core's Ticks."""

    def __init__(self, timetable: PeriodicTimetable) -> None:
        self._timetable = timetable

    def after(self, moment: float) -> float:
        return _moment(self._timetable._get_next(_date(moment)))

    def before(self, moment: float) -> float:
        return _moment(self._timetable._get_prev(_date(moment)))

    def at_or_after(self, moment: float) -> float:
        return _moment(self._timetable._align_to_next(_date(moment)))

    def at_or_before(self, moment: float) -> float:
        return _moment(self._timetable._align_to_prev(_date(moment)))


class CronMixin(PeriodicTimetable):
    def __init__(
        self, cron: str | None = None, timezone: TimeZone | None = None, *, expression: str | None = None
    ) -> None:
        # `expression` is Airflow 3's name for `cron`.
        cron = expression if cron is None else cron
        if timezone is None:
            raise TypeError(f"{type(self).__name__} needs a timezone, such as timezone='UTC'.")
        if not isinstance(cron, str):
            raise TypeError(f"A cron expression is text, such as '0 6 * * *', not {cron!r}.")
        self._expression = self.expression = PRESETS.get(cron, cron)
        self._zone = units.zone(timezone)

    @property
    def summary(self) -> str:
        return self._expression

    @property
    def _timezone(self) -> tzinfo:
        import pendulum

        return pendulum.timezone(self._zone)

    def _own_ticks(self) -> Cron:
        return Cron(self._expression, self._zone)

    def validate(self) -> None:
        if problem := self._own_ticks().problem():
            raise AirflowTimetableInvalid(f"The schedule {self._expression!r} cannot be used: {self._advice(problem)}")

    def _advice(self, problem: str) -> str:
        if self._expression.strip().lower() in ("", "none", "@none"):
            return "for a DAG with no schedule, write schedule=None, without quotes."
        if len(self._expression.split()) == 1:
            presets = [*PRESETS, "@once", "@continuous"]
            advice = did_you_mean(self._expression, presets) or f" The presets are {', '.join(presets)}."
            return f"it is neither a cron expression nor a preset.{advice}"
        return f"{problem}. A cron expression is 'minute hour day month weekday', such as '0 6 * * MON-FRI'."


class DeltaMixin(PeriodicTimetable):
    def __init__(self, delta: Any) -> None:
        self._delta = delta

    def _own_ticks(self) -> Delta:
        return units.span(self._delta)

    def validate(self) -> None:
        # Two steps are checked, since a relativedelta that only sets a field moves once and then stands still.
        every = self._own_ticks()
        if not 0 < every.after(0) < every.after(every.after(0)):
            raise AirflowTimetableInvalid(
                f"The schedule {self._delta!r} does not move forward in time. "
                "Give a positive length, such as timedelta(days=1) or relativedelta(months=1)."
            )


class CronDataIntervalTimetable(CronMixin):
    def _schedule(self) -> timetables.CronIntervals:
        return timetables.CronIntervals(self._own_ticks())


class DeltaDataIntervalTimetable(DeltaMixin):
    def _schedule(self) -> timetables.DeltaIntervals:
        return timetables.DeltaIntervals(self._own_ticks())


class CronTriggerTimetable(CronMixin):
    def __init__(
        self,
        cron: str | None = None,
        *,
        timezone: TimeZone,
        interval: Any = timedelta(),
        run_immediately: bool | timedelta = False,
        expression: str | None = None,
    ) -> None:
        super().__init__(cron, timezone, expression=expression)
        self._interval = interval
        self._run_immediately = run_immediately

    def _schedule(self) -> timetables.CronTrigger:
        given = self._run_immediately
        immediately = given.total_seconds() if isinstance(given, timedelta) else bool(given)
        return timetables.CronTrigger(self._own_ticks(), units.span(self._interval), immediately)


class DeltaTriggerTimetable(DeltaMixin):
    def __init__(self, delta: Any, *, interval: Any = timedelta()) -> None:
        super().__init__(delta)
        self._interval = interval

    def _schedule(self) -> timetables.DeltaTrigger:
        return timetables.DeltaTrigger(self._own_ticks(), units.span(self._interval))


class MultipleCronTriggerTimetable(BuiltInTimetable):
    """A time that several of the expressions match gets one run."""

    def __init__(
        self, *crons: str, timezone: TimeZone, interval: Any = timedelta(), run_immediately: bool | timedelta = False
    ) -> None:
        if not crons:
            raise ValueError("Give MultipleCronTriggerTimetable at least one cron expression.")
        self._timetables = [
            CronTriggerTimetable(cron, timezone=timezone, interval=interval, run_immediately=run_immediately)
            for cron in crons
        ]

    def validate(self) -> None:
        for timetable in self._timetables:
            timetable.validate()

    def _schedule(self) -> timetables.SeveralCrons:
        return timetables.SeveralCrons(tuple(timetable._schedule() for timetable in self._timetables))
