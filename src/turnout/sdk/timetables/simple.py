"""Timetables that follow no period."""

from collections.abc import Iterable
from datetime import datetime

from turnout.core import timetables
from turnout.sdk import dates
from turnout.sdk.timetables.base import BuiltInTimetable, seconds


class NullTimetable(BuiltInTimetable):
    description = "Only when triggered"
    periodic = False
    can_be_scheduled = False

    def _schedule(self) -> timetables.Never:
        return timetables.Never()


class OnceTimetable(BuiltInTimetable):
    description = "One run"
    periodic = False

    def _schedule(self) -> timetables.Once:
        return timetables.Once()


class ContinuousTimetable(BuiltInTimetable):
    description = "Each run as soon as the last has ended"
    periodic = False
    active_runs_limit = 1

    def _schedule(self) -> timetables.Continuous:
        return timetables.Continuous()


class EventsTimetable(BuiltInTimetable):
    """A run at each of the given dates. They are sorted whatever `presorted` says."""

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        given = list(event_dates)
        if wrong := [date for date in given if not isinstance(date, datetime)]:
            raise TypeError(f"event_dates must be datetimes, such as datetime(2026, 1, 1), but one is {wrong[0]!r}.")
        self.event_dates = sorted(map(dates.make_aware, given), key=seconds)
        self.restrict_to_events = restrict_to_events
        self.description = description or ""

    def _schedule(self) -> timetables.Events:
        times = tuple(map(seconds, self.event_dates))
        return timetables.Events(times, bool(self.restrict_to_events), self.description or None)
