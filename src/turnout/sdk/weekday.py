"""Days of the week, as the weekday branch and the weekday sensor take them."""

from collections.abc import Iterable
from enum import IntEnum

from turnout.core.errors import did_you_mean


class UnknownDayError(ValueError, AttributeError, TypeError):
    """Airflow raises AttributeError for a misspelt day, and TypeError for what is not text."""


class WeekDay(IntEnum):
    """Numbered as `datetime.isoweekday` numbers them."""

    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def convert(cls, day: object) -> "WeekDay":
        if isinstance(day, WeekDay):
            return day
        if isinstance(day, str) and day.upper() in cls.__members__:
            return cls[day.upper()]
        hint = did_you_mean(str(day).title(), [each.name.title() for each in cls])
        advice = hint or " Use a full name, such as 'Monday', or WeekDay.MONDAY."
        raise UnknownDayError(f"{day!r} is not a day of the week.{advice}")

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> "WeekDay":
        return cls.convert(week_day_str)

    @classmethod
    def validate_week_day(cls, week_day: "WeekDays") -> "set[WeekDay]":
        if isinstance(week_day, Iterable) and not isinstance(week_day, str):
            return {cls.convert(day) for day in week_day}
        return {cls.convert(week_day)}


WeekDays = str | WeekDay | Iterable[str | WeekDay]
