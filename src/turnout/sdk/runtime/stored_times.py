"""The stored forms of dates, times, lengths of time and time zones.

Each comes back as the type that it had, be that Python's, pendulum's or pandas's. A subclass comes back as its base.
"""

import importlib
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import Any

from turnout.core.values import TAG
from turnout.sdk.dates import zone_name

_Node = dict[str, Any]


def parts(value: Any) -> tuple[str, object, dict[str, object]]:
    """Returns the kind, the nearest plain JSON, and what else it takes to make the value again."""
    packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    library = next(iter(packages & {"pandas", "pendulum"}), None)
    details: dict[str, Any] = {"library": library} if library else {}
    if isinstance(value, tzinfo):
        return "zone", _name_or_offset(value), details
    if isinstance(value, datetime):
        zone = zone_name(value.tzinfo)
        if library == "pendulum":
            return "pendulum", value.isoformat(), {"zone": zone}
        return "datetime", value.isoformat(), details | {"zone": zone} | _unit_of(value, library)
    if isinstance(value, date):
        return "date", value.isoformat(), details
    if isinstance(value, time):
        zone = zone_name(value.tzinfo)
        return "time", value.isoformat(), details | ({"zone": zone} if zone else {})
    return "timedelta", value.total_seconds(), details | _exact_length(value, library)


def _unit_of(value: Any, library: str | None) -> dict[str, object]:
    return {"unit": value.unit} if library == "pandas" and hasattr(value, "unit") else {}


def _exact_length(value: Any, library: str | None) -> dict[str, object]:
    """A float of seconds holds neither months, nor nanoseconds, nor the microseconds of centuries."""
    if library == "pandas":
        return {"exact": value.isoformat()} | _unit_of(value, library)
    if library == "pendulum":
        names = {"days": "remaining_days", "seconds": "remaining_seconds"}
        units = ("years", "months", "weeks", "days", "hours", "minutes", "seconds", "microseconds")
        # An interval between two dates has months too, but their length is fixed.
        if not hasattr(value, "start"):
            return {"exact": {unit: getattr(value, names.get(unit, unit)) for unit in units}}
    elif timedelta(seconds=min(value.total_seconds(), timedelta.max.days * 86400)) != value:
        return {"exact": {"days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}}
    return {}


def _name_or_offset(zone: tzinfo) -> str | float:
    if name := zone_name(zone):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError(f"The time zone {zone!r} has no name, so it cannot be passed between tasks. Use a ZoneInfo.")
    return offset.total_seconds()


def _library(node: _Node) -> Any:
    return importlib.import_module(name) if (name := node.get("library")) in ("pandas", "pendulum") else None


def _zone(node: _Node) -> Any:
    given, pendulum = node["value"], _library(node)
    if pendulum:
        return pendulum.timezone(given if isinstance(given, str) else int(given))
    return _named_zone(given) if isinstance(given, str) else timezone(timedelta(seconds=given))


def _named_zone(name: str) -> tzinfo:
    import zoneinfo

    return zoneinfo.ZoneInfo(name)


def _datetime(node: _Node) -> Any:
    if pandas := _library(node):
        stamp = _in_unit(pandas.Timestamp(node["value"]), node)
        return stamp.tz_convert(node["zone"]) if node["zone"] else stamp
    moment = datetime.fromisoformat(node["value"])
    if node[TAG] != "pendulum":
        return moment.astimezone(_named_zone(node["zone"])) if node["zone"] else moment
    # pendulum 2 would take only the offset from a ZoneInfo.
    instance = importlib.import_module("pendulum").instance(moment, tz=None)
    return instance.in_timezone(node["zone"]) if node["zone"] else instance


def _in_unit(value: Any, node: _Node) -> Any:
    return value.as_unit(node["unit"]) if "unit" in node else value


def _date(node: _Node) -> Any:
    day, pendulum = date.fromisoformat(node["value"]), _library(node)
    return pendulum.Date(day.year, day.month, day.day) if pendulum else day


def _time(node: _Node) -> Any:
    at, pendulum = time.fromisoformat(node["value"]), _library(node)
    zone = _named_zone(node["zone"]) if "zone" in node else at.tzinfo
    return (pendulum.Time if pendulum else time)(at.hour, at.minute, at.second, at.microsecond, zone)


def _timedelta(node: _Node) -> Any:
    library, exact = _library(node), node.get("exact", {"seconds": node["value"]})
    if isinstance(exact, str):
        return _in_unit(library.Timedelta(exact), node)
    return (library.Duration if library else timedelta)(**exact)


READERS: dict[str, Callable[[_Node], object]] = {
    "zone": _zone,
    "datetime": _datetime,
    "pendulum": _datetime,
    "date": _date,
    "time": _time,
    "timedelta": _timedelta,
}
