"""Dates as DAG files see them. Pendulum is imported only on use, since a larger DAG process slows every fork."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, overload

from turnout import settings
from turnout.core.backports import UTC

if TYPE_CHECKING:
    from pendulum import DateTime as DateTime

utc = UTC


def default_timezone() -> tzinfo:
    name = settings.text("core", "default_timezone")
    if name.lower() == "utc":
        return UTC
    import pendulum

    return pendulum.tz.get_local_timezone() if name == "system" else pendulum.timezone(name)


def utcnow() -> datetime:
    return datetime.now(UTC)


def is_localized(value: datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: datetime) -> bool:
    return value.utcoffset() is None


def make_aware(value: datetime, timezone: tzinfo | None = None) -> datetime:
    """A date without a zone is read in the given zone, or else the default one."""
    return value if is_localized(value) else value.replace(tzinfo=timezone or default_timezone(), fold=1)


def make_naive(value: datetime, timezone: tzinfo | None = None) -> datetime:
    return value.astimezone(timezone or default_timezone()).replace(tzinfo=None)


def aware_datetime(*args: Any, **kwargs: Any) -> datetime:
    return make_aware(datetime(*args, **kwargs))


@overload
def coerce_datetime(v: datetime, tz: tzinfo | None = None) -> "DateTime": ...
@overload
def coerce_datetime(v: None, tz: tzinfo | None = None) -> None: ...
def coerce_datetime(v: datetime | None, tz: tzinfo | None = None) -> "DateTime | None":
    import pendulum

    return None if v is None else pendulum.instance(make_aware(v, tz))


def convert_to_utc(value: datetime | None) -> "DateTime | None":
    return None if value is None else coerce_datetime(value).in_timezone("UTC")


@overload
def from_timestamp(timestamp: float, tz: str = "UTC") -> "DateTime": ...
@overload
def from_timestamp(timestamp: None, tz: str = "UTC") -> None: ...
def from_timestamp(timestamp: float | None, tz: str = "UTC") -> "DateTime | None":
    import pendulum

    return None if timestamp is None else pendulum.from_timestamp(timestamp, tz)


def parse(string: str, timezone: tzinfo | None = None, *, strict: bool = False) -> "DateTime":
    import pendulum

    parsed = pendulum.parse(string, tz=timezone or default_timezone(), strict=strict)
    if not isinstance(parsed, pendulum.DateTime):
        raise ValueError(f"{string!r} is not a date.")
    return parsed


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    today = datetime.now(default_timezone()).replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
    return today - timedelta(days=n)


def utc_epoch() -> datetime:
    return datetime.fromtimestamp(0, UTC)


def parse_timezone(name: str | int) -> tzinfo:
    import pendulum

    return pendulum.timezone(name)


def zone_name(zone: object) -> str | None:
    """zoneinfo and pendulum 3 keep it in `key`, pytz in `zone`, and pendulum 2 in `name`. A mere offset has none."""
    name = getattr(zone, "name", None) if type(zone).__module__.startswith("pendulum.") else None
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or (name if name and name[0].isalpha() else None)


def datetime_to_nano(datetime: datetime) -> int:
    return (make_aware(datetime) - utc_epoch()) // timedelta(microseconds=1) * 1000


def td_format(td_object: timedelta | float | None) -> str | None:
    """Formats a duration, such as 1d:2h:3M:4s. A month is 30 days, and a year is 12 such months."""
    if not td_object:
        return None
    left = max(0, int(td_object.total_seconds() if isinstance(td_object, timedelta) else td_object))
    parts = []
    for unit, seconds in {"y": 360 * 86400, "m": 30 * 86400, "d": 86400, "h": 3600, "M": 60, "s": 1}.items():
        count, left = divmod(left, seconds)
        parts += [f"{count}{unit}"] if count else []
    return ":".join(parts) or "<1s"


def date_range(
    start_date: datetime, end_date: datetime | None = None, num: int | None = None, delta: Any = None
) -> list[datetime]:
    """Returns the dates from the start to the end, or else `num` dates, which go backwards if `num` is negative.

    `delta` is a length of time or a cron expression.
    """
    if end_date and num:
        raise ValueError("Give date_range only one of end_date and num.")
    start, end = make_aware(start_date), make_aware(end_date or utcnow())
    if end_date and start > end:
        raise ValueError(f"The start_date {start} is after the end_date {end}.")
    if not delta:
        return []
    steps = _steps(start, delta, backwards=(num or 0) < 0)
    return sorted(islice(steps, abs(num)) if num else takewhile(lambda moment: moment <= end, steps))


def _steps(moment: datetime, delta: Any, *, backwards: bool) -> Iterator[datetime]:
    from croniter import croniter

    from turnout.core.ticks import PRESETS

    while True:
        yield moment
        if isinstance(delta, str):
            ticks = croniter(PRESETS.get(delta, delta), moment)
            moment = ticks.get_prev(datetime) if backwards else ticks.get_next(datetime)
        else:
            moment = moment - abs(delta) if backwards else moment + abs(delta)


def as_timedelta(value: timedelta | float, name: str) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, int | float) and value >= 0:
        return timedelta(seconds=value)
    raise ValueError(f"{name} must be a timedelta or a number of seconds that is not negative, but is {value!r}.")


class DateAttribute:
    """An attribute that is read as a pendulum DateTime in UTC. The value as it was given stays in `_<name>`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> "DateTime | None":
        value = getattr(instance, f"_{self._name}", None)
        # Some operators reuse the name for a templated field of their own.
        return convert_to_utc(value) if isinstance(value, datetime) else value

    def __set__(self, instance: object, value: object) -> None:
        setattr(instance, f"_{self._name}", make_aware(value) if isinstance(value, datetime) else value)


def as_date(value: object, name: str) -> datetime | None:
    if isinstance(value, str):
        return parse(value)
    if value is None or isinstance(value, datetime):
        return value
    raise TypeError(f"{name} must be a datetime, such as datetime(2026, 1, 1), but is {value!r}.")
