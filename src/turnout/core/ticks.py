"""The moments at which a schedule ticks. Times are seconds since the epoch.

Every command imports the core, so croniter, dateutil and zoneinfo are imported only when a tick is worked out.
"""

import math
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import product, takewhile
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from turnout.core.backports import UTC

# An IANA name, or a fixed number of seconds east of UTC.
Zone = str | int

DAY = 86400
PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}

_EPOCH = datetime(1970, 1, 1)
# An expression may name the years from 1970 to 2099.
_YEARS = 131
# Days stop at 28, so that whatever is within these bounds comes to pass in every month.
_PLAIN_BOUNDS = ((0, 59), (0, 23), (1, 28), (1, 12), (0, 6))


class Ticks(Protocol):
    def after(self, moment: float) -> float: ...
    def before(self, moment: float) -> float: ...
    def at_or_after(self, moment: float) -> float: ...
    def at_or_before(self, moment: float) -> float: ...


class Delta(Struct, frozen=True, omit_defaults=True):
    """A timedelta, as `seconds`, or a relativedelta, as its arguments. As Ticks, it counts from any moment, in UTC."""

    seconds: float = 0.0
    calendar: dict[str, int | float] = field(default_factory=dict)
    # The day of the week, from Monday as 0, and which one of them.
    weekday: tuple[int, int | None] | None = None

    def __str__(self) -> str:
        return str(self.delta)

    @property
    def delta(self) -> Any:
        if not (self.calendar or self.weekday):
            return timedelta(seconds=self.seconds)
        from dateutil import relativedelta

        arguments: dict[str, Any] = {**self.calendar, "weekday": self.weekday and relativedelta.weekday(*self.weekday)}
        return relativedelta.relativedelta(**arguments)

    @property
    def fixed_length(self) -> float | None:
        """None if it depends on where in the calendar it starts."""
        if self.weekday or self.calendar.keys() - {"days", "hours", "minutes", "seconds", "microseconds"}:
            return None
        return self.after(0)

    def after(self, moment: float) -> float:
        return float((datetime.fromtimestamp(moment, UTC) + self.delta).timestamp())

    def before(self, moment: float) -> float:
        return float((datetime.fromtimestamp(moment, UTC) - self.delta).timestamp())

    def at_or_after(self, moment: float) -> float:
        return moment

    def at_or_before(self, moment: float) -> float:
        return moment


class Cron(Struct, frozen=True, omit_defaults=True):
    """A cron expression in a time zone. When the clocks change, one for every hour follows the time that passes.

    One that names its hours ticks once for each: late by the change if the time is skipped, and on the second pass if
    it is repeated. One that names its years has a first and a last tick, beyond which the answer is infinite.
    """

    expression: str
    zone: Zone = "UTC"

    def after(self, moment: float) -> float:
        return self._nearest(math.floor(_bounded(moment)), 1)

    def before(self, moment: float) -> float:
        return self._nearest(math.ceil(_bounded(moment)), -1)

    def at_or_after(self, moment: float) -> float:
        return self.after(math.ceil(_bounded(moment)) - 1)

    def at_or_before(self, moment: float) -> float:
        return self.before(math.floor(_bounded(moment)) + 1)

    def count(self, after: float, until: float) -> int:
        """How many ticks lie between, by the clock. A change of the clocks can put it out by an hour's ticks."""
        zone, times, total = time_zone(self.zone), _fields(self.expression).times, 0
        start, end = (moment + _offset(zone, moment) for moment in (after, until))
        for day in takewhile(lambda day: day <= end, _days(self.expression, start, 1)):
            total += bisect_right(times, end - day) - bisect_right(times, start - day)
        return total

    def is_displaced(self, tick: float) -> bool:
        """Whether the tick is for a time that the clocks skipped."""
        shown = tick + _offset(time_zone(self.zone), tick)
        return next(self._clock_times(shown - 1, 1), None) != shown

    def problem(self) -> str | None:
        if _is_plain(self.expression):
            return None
        try:
            return None if math.isfinite(self.after(-math.inf)) else "no date ever matches it"
        except ValueError as error:
            return str(error).rstrip(".")

    # Each run of a range asks for the range's first tick again.
    @lru_cache(maxsize=256)  # noqa: B019
    def _nearest(self, moment: int, direction: int) -> float:
        if (offset := _steady_offset(self.zone, moment // DAY)) is not None:
            tick = next(self._clock_times(moment + offset, direction), math.inf * direction) - offset
            if math.isinf(tick) or _steady_offset(self.zone, tick // DAY) == offset:
                return tick
        return self._nearest_across_change(moment, direction)

    def _nearest_across_change(self, moment: int, direction: int) -> float:
        zone, every_hour = time_zone(self.zone), _fields(self.expression).is_for_every_hour
        nearest, furthest = (min, max) if direction > 0 else (max, min)
        found: list[float] = []
        best = math.inf * direction
        # Around a change, the order of times on the clock is not the order in which they happen. So the search starts
        # early and ends late, by as much as the clocks move.
        for shown in self._clock_times(moment + nearest(_offsets_near(zone, moment)), direction):
            found += [tick for tick in _moments(zone, shown, every_hour) if (tick - moment) * direction > 0]
            if found:
                best = nearest(found)
                if (shown - furthest(_offsets_near(zone, best)) - best) * direction >= 0:
                    break
        return best

    def _clock_times(self, start: float, direction: int) -> Iterator[float]:
        """Yields the local times beyond `start` that match, as seconds since 1970-01-01 in local time."""
        times = _fields(self.expression).times
        for day in _days(self.expression, start, direction):
            if direction > 0:
                positions = range(bisect_right(times, start - day), len(times))
            else:
                positions = range(bisect_left(times, start - day) - 1, -1, -1)
            yield from (day + times[position] for position in positions)


class _Fields(NamedTuple):
    # Seconds after midnight, in order.
    times: Sequence[int]
    is_for_every_hour: bool
    is_for_every_day: bool


@lru_cache(maxsize=1024)
def _fields(expression: str) -> _Fields:
    from croniter import croniter

    minutes, hours, *dates = croniter.expand(expression)[0]
    seconds = dates.pop(3) if len(dates) > 3 else [0]
    parts = [range(size) if field == ["*"] else field for field, size in ((hours, 24), (minutes, 60), (seconds, 60))]
    times = sorted(int(hour) * 3600 + int(minute) * 60 + int(second) for hour, minute, second in product(*parts))
    return _Fields(array("i", times), hours == ["*"], all(field == ["*"] for field in dates))


def _days(expression: str, start: float, direction: int) -> Iterator[float]:
    """Yields the midnights of the days that match, from the day of `start` on."""
    day: float | None = start // DAY * DAY
    while day is not None and (day := _nearest_day(expression, day, direction)) is not None:
        yield day
        day += DAY * direction


# croniter takes far longer for a step than a search among the times of a day does.
@lru_cache(maxsize=1024)
def _nearest_day(expression: str, day: float, direction: int) -> float | None:
    from croniter import CroniterBadDateError, croniter

    if _fields(expression).is_for_every_day:
        return day
    edge = _EPOCH + timedelta(seconds=day - 1 if direction > 0 else day + DAY)
    matches = croniter(expression, edge, max_years_between_matches=_YEARS)
    try:
        found = matches.get_next(datetime) if direction > 0 else matches.get_prev(datetime)
    except CroniterBadDateError:
        return None
    return (found - _EPOCH).total_seconds() // DAY * DAY


def _bounded(moment: float) -> float:
    """Replaces infinity with a moment beyond every year that an expression can name."""
    return moment if math.isfinite(moment) else 0 if moment < 0 else _YEARS * 366 * DAY


def time_zone(zone: Zone) -> tzinfo:
    if isinstance(zone, int):
        return timezone(timedelta(seconds=zone))
    if zone == "UTC":
        return UTC
    import zoneinfo

    return zoneinfo.ZoneInfo(zone)


def _offset(zone: tzinfo, moment: float) -> float:
    return (datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()).total_seconds()


def _offsets_near(zone: tzinfo, moment: float) -> set[float]:
    return {_offset(zone, moment - DAY), _offset(zone, moment + DAY)}


@lru_cache(maxsize=1024)
def _steady_offset(zone: Zone, day_number: float) -> float | None:
    """None if the clocks change on that day of UTC, or on one next to it."""
    before, after = (_offset(time_zone(zone), (day_number + days) * DAY) for days in (-1, 2))
    return before if before == after else None


def _moments(zone: tzinfo, shown: float, every_hour: bool) -> set[float]:
    local = (_EPOCH + timedelta(seconds=shown)).replace(tzinfo=zone)
    moments = {local.timestamp(), local.replace(fold=1).timestamp()}
    return {each for each in moments if each + _offset(zone, each) == shown} if every_hour else {max(moments)}


def _is_plain(expression: str) -> bool:
    """True for most real expressions, which are then known to be good without loading croniter."""
    fields = expression.split()
    return len(fields) == len(_PLAIN_BOUNDS) and all(
        _is_plain_term(term, low, high)
        for text, (low, high) in zip(fields, _PLAIN_BOUNDS, strict=True)
        for term in text.split(",")
    )


def _is_plain_term(term: str, low: int, high: int) -> bool:
    if stars := re.fullmatch(r"\*(?:/([1-9][0-9]?))?", term):
        return int(stars[1] or 1) <= high
    numbers = re.fullmatch(r"([0-9]{1,2})(?:-([0-9]{1,2}))?", term)
    return numbers is not None and low <= int(numbers[1]) <= int(numbers[2] or numbers[1]) <= high
