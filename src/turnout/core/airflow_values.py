"""Airflow's JSON for a value, in the form of values.py. No object of the user's is built."""

import json
import math
import re
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from turnout.core.backports import UTC
from turnout.core.values import TAG

# Text without any of these is plain JSON, and is stored as it is.
_NOT_PLAIN = re.compile(rf"__classname__|__var|NaN|Infinity|{TAG}")
# Airflow's name for the module of a DAG file.
_DAG_MODULE = re.compile(r"unusual_prefix_[0-9a-f]{40}_(\w+)")
# By class: our kind, and the library that makes the value.
_KINDS = {
    "builtins.tuple": ("tuple", None),
    "builtins.set": ("set", None),
    "builtins.frozenset": ("frozenset", None),
    "datetime.date": ("date", None),
    "datetime.timedelta": ("timedelta", None),
    "pendulum.date.Date": ("date", "pendulum"),
    "pendulum.tz.timezone.Timezone": ("zone", "pendulum"),
    "pendulum.tz.timezone.FixedTimezone": ("zone", "pendulum"),
    "zoneinfo.ZoneInfo": ("zone", None),
    "backports.zoneinfo.ZoneInfo": ("zone", None),
    "pandas.core.frame.DataFrame": ("dataframe", None),
    "pandas.DataFrame": ("dataframe", None),
    "uuid.UUID": ("uuid", None),
}
_MOMENTS = {"datetime.datetime": "datetime", "pendulum.datetime.DateTime": "pendulum"}
# Airflow has code of its own to build these again.
_UNSUPPORTED = ("kubernetes.", "deltalake.", "pyiceberg.")


class Unreadable(Exception):
    """Its text completes "they were left because ..."."""


def json_value(text: str) -> str:
    try:
        node = _DECODER.decode(text)
        return json.dumps(node) if _NOT_PLAIN.search(text) else text
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise Unreadable("they are in a form that Turnout does not know") from None


def _tagged(kind: str, value: object, **details: object) -> dict[str, object]:
    return {TAG: kind, "value": value, **details}


def _converted(node: dict[str, Any]) -> object:
    if "__classname__" in node and "__version__" in node:
        return _object(node["__classname__"], node["__version__"], node.get("__data__"))
    if "__type" in node and "__var" in node:
        return _old_form(node["__type"], node["__var"])
    return _tagged("dict", list(node.items())) if TAG in node else node


def _old_form(kind: str, data: Any) -> object:
    """Airflow 2.5 wrote the fields of a dataclass in this way."""
    if kind == "datetime":
        return _moment("pendulum.datetime.DateTime", data)
    if kind in ("tuple", "set", "timedelta"):
        return _tagged(kind, data)
    return data if kind == "dict" else _object(kind, 0, data)


def _object(name: str, version: int, data: Any) -> object:
    if name in _KINDS:
        kind, library = _KINDS[name]
        return _tagged(kind, data, **{"library": library} if library else {})
    if name in _MOMENTS:
        return _moment(name, data)
    if name == "decimal.Decimal":
        return _tagged("decimal", str(data))
    if name.startswith("numpy."):
        return data
    module, dot, class_name = name.rpartition(".")
    if name.startswith(_UNSUPPORTED) or not dot:
        raise Unreadable(f"they hold a {name}, which Turnout cannot pass between tasks")
    if in_dag_file := _DAG_MODULE.match(name):
        # The module of a DAG file is found by its stem, whatever follows that.
        module, class_name = f"turnout_dags.{in_dag_file[1]}_00000000", name[in_dag_file.end() + 1 :]
    return _tagged("object", data, cls=[module, class_name], version=version)


def _moment(name: str, data: Any) -> object:
    seconds, zone = (data["timestamp"], data.get("tz")) if isinstance(data, dict) else (data, "UTC")
    # Since Airflow 2.8, the zone comes with its class and more.
    zone = zone["value"] if isinstance(zone, dict) else zone
    zone = zone[0] if isinstance(zone, list) else zone
    if not math.isfinite(seconds):
        raise ValueError(seconds)
    # A naive time was stored as if it were in the machine's zone.
    moment = datetime.fromtimestamp(seconds, None if zone in (None, "") else _zone(zone))
    return _tagged(_MOMENTS[name], moment.isoformat(), zone=getattr(moment.tzinfo, "key", None))


def _zone(given: str | int) -> tzinfo:
    if isinstance(given, int):
        return timezone(timedelta(seconds=given))
    try:
        return ZoneInfo(given)
    except (KeyError, ValueError):
        # Before Airflow 2.8, it is an abbreviation such as CEST. The instant is right in any zone.
        return UTC


_DECODER = json.JSONDecoder(object_hook=_converted, parse_constant=lambda name: _tagged("float", repr(float(name))))
