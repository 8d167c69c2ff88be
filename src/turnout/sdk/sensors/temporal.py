"""Sensors that wait for a moment or a day of the week, or for some time to pass."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from time import sleep
from typing import Any, NoReturn

from turnout.sdk import dates
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator, DeferrableSensor
from turnout.sdk.triggers.temporal import DateTimeTrigger, TimeDeltaTrigger, as_moment
from turnout.sdk.utils.derived import derived
from turnout.sdk.weekday import WeekDay, WeekDays


class _MomentSensor(DeferrableSensor):
    def __init__(self, *, end_from_trigger: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.end_from_trigger = end_from_trigger

    def _target(self, context: Context) -> datetime:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        target = self._target(context)
        self.log.info("Waiting until %s.", target)
        return dates.utcnow() >= target

    def execute(self, context: Context) -> Any:
        if self.deferrable:
            # As in Airflow, there is no timeout, since the default one would end any wait of over a week.
            self._defer_to_target(context, timeout=None)
        return super().execute(context)

    def _defer_to_target(self, context: Context, timeout: float | None) -> NoReturn:
        trigger = DateTimeTrigger(self._target(context), end_from_trigger=self.end_from_trigger)
        self.defer(trigger=trigger, method_name="execute_complete", timeout=timeout)


class DateTimeSensor(_MomentSensor):
    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: datetime | str, deferrable: bool = False, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, **kwargs)
        self.target_time = target_time

    def _target(self, context: Context) -> datetime:
        return as_moment(self.target_time)


class TimeSensor(_MomentSensor):
    """Waits for a time of day in the DAG's zone, on the day that the try began."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise TypeError(
                f"target_time must be a time, such as time(9, 30), but is {target_time!r}. "
                "To wait for a date, use DateTimeSensor."
            )
        self.target_time = target_time

    @derived
    def target_datetime(self) -> "dates.DateTime":
        """The target time on today's date."""
        return dates.coerce_datetime(self._target(None)).in_timezone("UTC")

    def _target(self, context: Context | None) -> datetime:
        # The day is the one on which the try began, or a poke just after midnight would wait again for 23:59.
        began = None if context is None else getattr(context.get("ti"), "start_date", None)
        began = began if isinstance(began, datetime) else dates.utcnow()
        zone = self.target_time.tzinfo or (self.dag.timezone if self.has_dag() else dates.default_timezone())
        return datetime.combine(began.astimezone(zone).date(), self.target_time, zone)


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval. A number means minutes."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(self, *, delta: timedelta | float | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _target(self, context: Context) -> datetime:
        interval_end: datetime = context["data_interval_end"]
        return interval_end + _duration(self.delta, "delta")

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not self.poke(context):
            self._defer_to_target(context, self.timeout)
        # Airflow also returns True when there was nothing to wait for.
        return True


class WaitSensor(DeferrableSensor):
    """Waits for `time_to_wait` from its own start. A number means minutes."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(self, *, time_to_wait: timedelta | float | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait

    def execute(self, context: Context) -> None:
        duration = _duration(self.time_to_wait, "time_to_wait")
        # There is nothing to poke, so in "reschedule" mode it also frees its process by deferring.
        if self.deferrable or self.reschedule:
            self.defer(trigger=TimeDeltaTrigger(duration), method_name="execute_complete")
        sleep(max(duration.total_seconds(), 0))


class DateTimeSensorAsync(DateTimeSensor):
    _always_defers = True


class TimeSensorAsync(TimeSensor):
    _always_defers = True


class TimeDeltaSensorAsync(TimeDeltaSensor):
    _always_defers = True


class DayOfWeekSensor(BaseSensorOperator):
    """Days are those of UTC, as in Airflow."""

    def __init__(
        self,
        *,
        week_day: WeekDays,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = WeekDay.validate_week_day(week_day)

    def poke(self, context: Context) -> bool:
        moment = context["logical_date"] if self.use_task_logical_date else dates.utcnow()
        day = WeekDay(moment.isoweekday())
        wanted = " or ".join(each.name.title() for each in sorted(self._days))
        self.log.info("Waiting for %s. The day is %s.", wanted, day.name.title())
        return day in self._days


def _duration(value: Any, name: str) -> timedelta:
    # A relativedelta is not a timedelta, but can also be added to a date.
    if isinstance(value, timedelta) or type(value).__name__ == "relativedelta":
        return value  # type: ignore[no-any-return]
    try:
        return timedelta(minutes=float(value))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a timedelta or a number of minutes, but is {value!r}.") from None
