"""Checking that values from users can be stored, and masking the secrets in values that are shown to them."""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any

from turnout import settings
from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.params import ParamSpec
from turnout.core.records import RunRecord
from turnout.operations.admin import names
from turnout.secrets import masked_values

_DEEPEST = 64
# These are well inside the range of Python's dates, since timetables step back and forth from a date.
_YEARS = range(1900, 9000)
_SPACE_BEFORE_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d(:?\d\d)?$)")


def check_json(value: object) -> None:
    level = [value]
    for _ in range(_DEEPEST):
        names.check_texts(level, "The request")
        if any(isinstance(each, float) and not math.isfinite(each) for each in level):
            raise UserError("The request holds NaN or an infinite number, which JSON does not have.")
        if not (level := [part for each in level for part in _parts(each)]):
            return
    raise UserError(f"The request is nested more than {_DEEPEST} levels deep.")


def checked_date(date: datetime) -> datetime:
    if date.year not in _YEARS:
        raise UserError(f"The year must be from {_YEARS[0]} to {_YEARS[-1]}.")
    return (date if date.tzinfo else date.replace(tzinfo=settings.timezone())).astimezone(UTC)


def with_plus(date: str) -> str:
    """Puts back the `+` of a date's offset, which arrives as a space if the address did not escape it."""
    return _SPACE_BEFORE_OFFSET.sub(r"\1+", date)


def conf_of(run: RunRecord) -> dict[str, Any]:
    return dict(masked_values.hidden(json.loads(run.conf), also=run.conf_secrets or ()))


def shown(stored: str, name: str) -> Any:
    """Decodes an XCom or a param's default, and masks its secrets."""
    return masked_values.hidden(values.without_secrets(stored), name)


def default_of(name: str, param: ParamSpec) -> Any:
    return None if param.default is None else shown(param.default, name)


def _parts(value: object) -> list[object]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else []
