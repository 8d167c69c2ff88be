"""A sensor that waits for a day of the week."""

from typing import Any

from turnout.sdk import dates
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator
from turnout.sdk.weekday import WeekDay, WeekDays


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
