"""The base of every timetable, and the values that it works with."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from turnout.core import timetables
from turnout.core.backports import Self
from turnout.core.records import within_calendar
from turnout.core.ticks import Ticks
from turnout.core.timetables import Custom, Interval, Plan, Schedule, Window
from turnout.sdk import dates

if TYPE_CHECKING:
    from turnout.sdk.assets.declarations import BaseAsset

_STEPS = ("_get_next", "_get_prev", "_align_to_next", "_align_to_prev")
# The methods that decide which runs a timetable makes.
_DECIDING = ("next_dagrun_info", "infer_manual_data_interval", *_STEPS)


def seconds(date: datetime) -> float:
    return dates.make_aware(date).timestamp()


class DataInterval(NamedTuple):
    start: "dates.DateTime"
    end: "dates.DateTime"

    @classmethod
    def exact(cls, at: "dates.DateTime") -> Self:
        return cls(at, at)

    @classmethod
    def of(cls, interval: Interval) -> Self:
        return cls(dates.from_timestamp(interval.start), dates.from_timestamp(interval.end))

    def in_seconds(self) -> Interval:
        return Interval(within_calendar(seconds(self.start)), within_calendar(seconds(self.end)))


class TimeRestriction(NamedTuple):
    earliest: "dates.DateTime | None"
    latest: "dates.DateTime | None"
    catchup: bool

    @classmethod
    def of(cls, window: Window) -> Self:
        return cls(dates.from_timestamp(window.start), dates.from_timestamp(window.end), window.catchup)

    def in_seconds(self) -> Window:
        start, end = (seconds(date) if date else None for date in (self.earliest, self.latest))
        return Window(start, end, self.catchup)


class DagRunInfo(NamedTuple):
    run_after: "dates.DateTime"
    data_interval: DataInterval | None

    @classmethod
    def exact(cls, at: "dates.DateTime") -> Self:
        return cls.interval(at, at)

    @classmethod
    def interval(cls, start: "dates.DateTime", end: "dates.DateTime") -> Self:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> "dates.DateTime | None":
        return self.data_interval.start if self.data_interval else None

    def in_seconds(self) -> Plan:
        interval = self.data_interval or DataInterval.exact(self.run_after)
        return Plan(interval.in_seconds(), within_calendar(seconds(self.run_after)))


class Timetable:
    """Subclasses implement next_dagrun_info() and infer_manual_data_interval()."""

    description = ""
    periodic = True
    can_be_scheduled = True
    run_ordering: Sequence[str] = ("data_interval_end", "logical_date")
    active_runs_limit: int | None = None
    asset_condition: "BaseAsset | None" = None

    @property
    def dataset_condition(self) -> "BaseAsset | None":
        return self.asset_condition

    @property
    def summary(self) -> str:
        return type(self).__name__

    def validate(self) -> None:
        """Raises AirflowTimetableInvalid if no run could be scheduled."""

    def serialize(self) -> dict[str, Any]:
        """For subclasses to extend. Turnout uses the object that the DAG file made, and never stores it."""
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls()

    def infer_manual_data_interval(self, *, run_after: "dates.DateTime") -> DataInterval:
        raise NotImplementedError(f"{type(self).__name__} has no infer_manual_data_interval method.")

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        raise NotImplementedError(f"{type(self).__name__} has no next_dagrun_info method.")

    def _frozen(self) -> Schedule:
        return Custom(type(self).__qualname__, str(self.summary))

    def _decides_as(self, built_in: "type[Timetable]") -> bool:
        return all(getattr(type(self), name, None) is getattr(built_in, name, None) for name in _DECIDING)


class BuiltInTimetable(Timetable):
    """A timetable whose runs the core computes, unless a subclass overrides a method that decides them."""

    def _schedule(self) -> Schedule:
        raise NotImplementedError

    def _ticks(self) -> Ticks | None:
        return None

    def _frozen(self) -> Schedule:
        built_in = next(cls for cls in type(self).__mro__ if "_schedule" in vars(cls))
        return self._schedule() if self._decides_as(built_in) else super()._frozen()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return (self._schedule(), self.asset_condition) == (other._schedule(), other.asset_condition)

    def __hash__(self) -> int:
        return hash(self.summary)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.summary})"

    @property
    def summary(self) -> str:
        return timetables.summary(self._schedule())

    def infer_manual_data_interval(self, run_after: "dates.DateTime") -> DataInterval:
        return DataInterval.of(timetables.manual_interval(self._schedule(), seconds(run_after), self._ticks()))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_automated_data_interval.in_seconds() if last_automated_data_interval else None
        plan = timetables.next_run(self._schedule(), restriction.in_seconds(), last, time.time(), self._ticks())
        return DagRunInfo(dates.from_timestamp(plan.run_after), DataInterval.of(plan.interval)) if plan else None
