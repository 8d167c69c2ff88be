"""The lines in the log of an imported try. Airflow 2 writes a prefix with a time zone, and Airflow 3 writes JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_PREFIX = re.compile(r"\[(\d{4}-[-\dT :.,+]{16,30})\] \{([^{}]*)\} ([A-Z]+) - ")
_SAME_IN_EVERY_LINE = {"dag_id", "task_id", "run_id", "map_index", "try_number", "ti_id", "filename", "lineno", "chan"}


def parts(line: str) -> tuple[str, str, str, str] | None:
    """Its text, its time in UTC, its place and its level."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
        if prefix := _PREFIX.match(line):
            return line[prefix.end() :], _in_utc(prefix[1]), prefix[2], prefix[3]
        if line.startswith('{"timestamp":'):
            fields = json.loads(line)
            time, level, event = _in_utc(fields.pop("timestamp")), fields.pop("level").upper(), fields.pop("event")
            place, traceback = str(fields.pop("logger", "")), _traceback(fields.pop("error_detail", ()))
            rest = (f"{name}={value}" for name, value in fields.items() if name not in _SAME_IN_EVERY_LINE)
            return "\n".join([" ".join([str(event), *rest]), *traceback]), time, place, level
    return None


def _traceback(exceptions: Any) -> Iterator[str]:
    for exception in reversed(exceptions):
        yield from (
            f'  File "{each["filename"]}", line {each["lineno"]}, in {each["name"]}' for each in exception["frames"]
        )
        yield f"{exception['exc_type']}: {exception['exc_value']}"


def _in_utc(time: str) -> str:
    moment = datetime.fromisoformat(time)
    return f"{moment.astimezone(UTC) if moment.tzinfo else moment:%Y-%m-%d %H:%M:%S}"
