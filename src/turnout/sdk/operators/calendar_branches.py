"""Branches that choose by the time of day, the date, the day of the week, or whether the run is the latest."""

from datetime import datetime, time, timedelta
from typing import Any

from turnout.sdk import dates
from turnout.sdk.operators.branch import BaseBranchOperator, Choice
from turnout.sdk.runtime.context import Context
from turnout.sdk.timetables.base import DataInterval, TimeRestriction
from turnout.sdk.weekday import WeekDay, WeekDays

Bound = datetime | time | None


class BranchDateTimeOperator(BaseBranchOperator):
    """The range includes both bounds. A bound without a time zone is read in the DAG's."""

    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        target_lower: Bound,
        target_upper: Bound,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            raise ValueError("target_lower and target_upper are both None. Give at least one of them.")
        for name, bound in (("target_lower", target_lower), ("target_upper", target_upper)):
            if not isinstance(bound, Bound):
                raise TypeError(f"{name} must be a datetime, a time such as time(9, 30), or None, but is {bound!r}.")
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.target_lower = target_lower
        self.target_upper = target_upper
        self.use_task_logical_date = use_task_logical_date or use_task_execution_date

    def choose_branch(self, context: Context) -> Choice:
        moment = context["logical_date"] if self.use_task_logical_date else dates.utcnow()
        return self.follow_task_ids_if_true if self._is_inside(moment) else self.follow_task_ids_if_false

    def _is_inside(self, moment: datetime) -> bool:
        lower, upper = (self._on_day_of(moment, bound) for bound in (self.target_lower, self.target_upper))
        if lower and upper and upper < lower and isinstance(self.target_upper, time):
            # The range crosses midnight. If both bounds are times of day, yesterday's range may still be open.
            if isinstance(self.target_lower, time):
                return moment >= lower or moment <= upper
            upper += timedelta(days=1)
        return (lower is None or lower <= moment) and (upper is None or moment <= upper)

    def _on_day_of(self, moment: datetime, bound: Bound) -> datetime | None:
        if isinstance(bound, time):
            bound = datetime.combine(moment.astimezone(bound.tzinfo or self.dag.timezone).date(), bound)
        return bound and dates.make_aware(bound, self.dag.timezone)


class BranchDayOfWeekOperator(BaseBranchOperator):
    """Today's day is read in the DAG's time zone. The logical date's is read in UTC, so that it agrees with `ds`."""

    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        week_day: WeekDays,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = WeekDay.validate_week_day(week_day)

    def choose_branch(self, context: Context) -> Choice:
        moment = context["logical_date"] if self.use_task_logical_date else datetime.now(self.dag.timezone)
        return self.follow_task_ids_if_true if moment.isoweekday() in self._days else self.follow_task_ids_if_false


class LatestOnlyOperator(BaseBranchOperator):
    """Skips the tasks directly downstream if the next run is already due. A triggered run always goes on."""

    def choose_branch(self, context: Context) -> Choice:
        if context["dag_run"].external_trigger:
            self.log.info("This run was triggered, not scheduled, so it goes on.")
            return sorted(self.downstream_task_ids)
        interval = DataInterval(context["data_interval_start"], context["data_interval_end"])
        following = context["dag"].timetable.next_dagrun_info(
            last_automated_data_interval=interval,
            restriction=TimeRestriction(earliest=interval.start, latest=None, catchup=True),
        )
        if following and following.run_after < dates.utcnow():
            self.log.info("This run is not the latest: the next was due at %s.", following.run_after)
            return []
        self.log.info("This run is the latest, so it goes on.")
        return sorted(self.downstream_task_ids)
