"""Converts the time zones and lengths of time that DAG files use to the core's plain data."""

import sys
from datetime import timedelta, tzinfo
from typing import Any

from turnout.core.errors import did_you_mean
from turnout.core.ticks import Delta, Zone, time_zone
from turnout.sdk.dates import zone_name

_RELATIVE = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_ABSOLUTE = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def zone(given: str | int | tzinfo) -> Zone:
    if isinstance(given, int):
        return given
    if isinstance(given, str):
        return _known_zone(given)
    # dateutil has only the name of the zone's file.
    if isinstance(name := zone_name(given) or getattr(given, "_filename", None), str):
        return _known_zone(name.rpartition("zoneinfo/")[2])
    offset = given.utcoffset(None) if isinstance(given, tzinfo) else None
    if offset is None:
        raise ValueError(f"A schedule cannot use the time zone {given!r}. Use one like ZoneInfo('Europe/Paris').")
    return int(offset.total_seconds()) or "UTC"


def _known_zone(name: str) -> str:
    if name.upper() == "UTC":
        return "UTC"
    try:
        time_zone(name)
    except (KeyError, ValueError, OSError):
        import zoneinfo

        advice = did_you_mean(name, zoneinfo.available_timezones()) or " Use a name such as 'Europe/Paris'."
        raise ValueError(f"There is no time zone {name!r}.{advice}") from None
    return name


def is_delta(value: object) -> bool:
    # If dateutil was never imported, the value cannot be a relativedelta.
    module = sys.modules.get("dateutil.relativedelta")
    return isinstance(value, timedelta) or (module is not None and isinstance(value, module.relativedelta))


def span(delta: Any) -> Delta:
    if not is_delta(delta):
        raise TypeError(f"{delta!r} is not a length of time. Use a timedelta or a relativedelta.")
    if isinstance(delta, timedelta):
        # Pendulum's Duration is a timedelta that may count in months.
        months = 12 * getattr(delta, "years", 0) + getattr(delta, "months", 0)
        if not months:
            return Delta(delta.total_seconds())
        rest = delta - type(delta)(years=delta.years, months=delta.months)  # type: ignore[attr-defined, call-arg]
        return Delta(calendar={"months": months, "seconds": rest.total_seconds()})
    calendar = {name: getattr(delta, name) for name in _RELATIVE if getattr(delta, name)}
    calendar |= {name: getattr(delta, name) for name in _ABSOLUTE if getattr(delta, name) is not None}
    return Delta(calendar=calendar, weekday=(delta.weekday.weekday, delta.weekday.n) if delta.weekday else None)
