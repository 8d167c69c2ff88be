"""Which control a param gets. Each turns a value into the text of its box, and back."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from turnout import settings
from turnout.core import params
from turnout.core.errors import UserError
from turnout.web.pages.render import as_sent

Schema = Mapping[str, Any]
Kind = Literal[
    "const", "choice", "choices", "boolean", "integer", "number", "string",
    "date", "date-time", "time", "duration", "lines", "mixed", "json",
]  # fmt: skip

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_PICKED = {
    "date": r"\d{4}-\d\d-\d\d",
    "date-time": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
    "time": r"\d\d:\d\d:\d\d",
}
_DURATION = re.compile(
    r"(?:(\d{1,9}) ?w(?:eeks?)?\s*)?(?:(\d{1,9}) ?d(?:ays?)?\s*)?(?:(\d+) ?h(?:ours?)?\s*)?"
    r"(?:(\d+) ?m(?:in(?:ute)?s?)?\s*)?(?:(\d+(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?",
    re.ASCII | re.IGNORECASE,
)
# Text that begins so was meant to be JSON, unlike `{{ ds }}` or `[urgent]`.
_BEGINS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*["{\[])')


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()


def kind_of(schema: Schema, initial: Any, *, is_masked: bool) -> Kind:
    declared = params.types_of(schema)
    types = (declared or {_TYPES.get(type(initial), "null")}) - {"null"}
    if "const" in schema:
        return "const"
    # Only a text field can hold the mask.
    if is_masked:
        return "string" if types == {"string"} else "json"
    if isinstance(schema.get("enum"), list):
        return "choice"
    if types == {"boolean"}:
        return "boolean" if isinstance(initial, bool) and "null" not in declared else "choice"
    if types and types <= {"integer", "number"}:
        return "number" if "number" in types else "integer"
    if types == {"string"}:
        return _kind_of_text(schema, initial)
    if types == {"array"}:
        return _kind_of_list(schema, initial)
    return "json" if types == {"object"} or types == {"object", "array"} else "mixed"


def options_of(kind: Kind, schema: Schema) -> list[Any]:
    if kind == "choices":
        listed = _items(schema).get("enum") or schema.get("examples")
        return listed if isinstance(listed, list) and not any(isinstance(each, list) for each in listed) else []
    if isinstance(listed := schema.get("enum"), list):
        return listed
    return [*[None] * ("null" in params.types_of(schema)), True, False]


def text_of(kind: Kind, schema: Schema, value: Any) -> str:
    if kind in ("choice", "boolean", "choices"):
        return json.dumps(value)
    if kind == "json":
        return as_json(value)
    if value is None:
        return ""
    if kind == "lines":
        return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in value)
    if kind == "date-time" and isinstance(value, str):
        return _local(value) or ""
    if kind == "mixed":
        return as_sent(value) if isinstance(value, str) and _needs_no_quotes(schema, value) else as_json(value)
    return as_sent(value) if isinstance(value, str) else json.dumps(value)


def as_shown(kind: Kind, sent: str) -> str:
    """A picker leaves out seconds that are zero."""
    return f"{sent}:00" if kind in ("date-time", "time") and re.fullmatch(r"(.*T)?\d\d:\d\d", sent) else sent


def value_of(kind: Kind, schema: Schema, text: str, initial: Any) -> Any:
    """An error completes a sentence about the field."""
    types = params.types_of(schema)
    if not text.strip():
        if "null" in types or kind not in ("string", "lines", "mixed"):
            return None
        return [] if kind == "lines" else text if kind == "string" or "string" in types else None
    match kind:
        case "string":
            return text
        case "date" | "time":
            return text.strip()
        case "date-time":
            return _with_offset(text.strip())
        case "duration":
            return _iso_duration(text.strip())
        case "integer" | "number":
            return _number(text)
        case "lines":
            return _list(schema, text, initial)
        case "mixed":
            return _mixed(schema, text)
    return from_json(text)


def _items(schema: Schema) -> Schema:
    return items if isinstance(items := schema.get("items"), Mapping) else {}


def _kind_of_text(schema: Schema, initial: Any) -> Kind:
    """A value that a picker cannot show gets a plain box."""
    form = schema.get("format")
    if form == "duration":
        return "duration"
    if form not in ("date", "date-time", "time"):
        return "string"
    fits = (
        isinstance(initial, str) and re.fullmatch(_PICKED[form], initial) and (form != "date-time" or _local(initial))
    )
    return form if fits or initial in (None, "") else "string"


def _kind_of_list(schema: Schema, initial: Any) -> Kind:
    if not isinstance(initial, list | None):
        return "json"
    if options_of("choices", schema):
        return "choices"
    types = _item_types(schema, initial)
    if not (types == {"string"} or types <= {"integer", "number"}) or "prefixItems" in schema:
        return "json"
    # It must come back from its lines as it is.
    with suppress(UserError):
        if not initial or _list(schema, as_sent(text_of("lines", schema, initial)), initial) == initial:
            return "lines"
    return "json"


def _item_types(schema: Schema, initial: Any) -> set[str]:
    return params.types_of(_items(schema)) or {_TYPES.get(type(each), "null") for each in initial or ()} or {"string"}


def _list(schema: Schema, text: str, initial: Any) -> Any:
    if text.lstrip().startswith("["):
        with suppress(UserError):
            return from_json(text)
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if "string" in _item_types(schema, initial):
        return lines
    try:
        return list(map(_number, lines))
    except UserError:
        raise UserError("must have a number on each line") from None


def _mixed(schema: Schema, text: str) -> Any:
    """JSON, if the param can be of that type, and otherwise the text itself."""
    types = params.types_of(schema)
    takes_text = not types or "string" in types
    try:
        value = from_json(text)
    except UserError:
        if not takes_text or (_BEGINS_AS_JSON.match(text) and (not types or types & {"object", "array"})):
            raise
        return text
    return text if types and takes_text and params.first_error(value, {"type": sorted(types)}) else value


def _needs_no_quotes(schema: Schema, text: str) -> bool:
    try:
        return bool(text.strip()) and _mixed(schema, text) == text
    except UserError:
        return False


def from_json(text: str) -> Any:
    def refuse(word: str) -> None:
        raise UserError(f"must be JSON, which has no {word}")

    try:
        return json.loads(text, parse_constant=refuse)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise UserError(f'must be JSON, where text has "quotes". The mistake is at {place}') from None
    except (ValueError, RecursionError):
        raise UserError("is too large") from None


def _number(text: str) -> int | float:
    """A browser also sends forms that JSON does not have, such as `.5` and `007`."""
    with suppress(ValueError):
        if re.fullmatch(r"[+-]?[0-9]+", text.strip()):
            return int(text)
        if math.isfinite(number := float(text)):
            return number
    raise UserError("must be a number")


def _local(text: str) -> str | None:
    try:
        return datetime.fromisoformat(text).astimezone(settings.timezone()).isoformat(timespec="seconds")[:19]
    except (ValueError, OverflowError):
        return None


def _with_offset(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return text
    return text if moment.tzinfo else moment.replace(tzinfo=settings.timezone()).isoformat()


def _iso_duration(text: str) -> str:
    if not (found := _DURATION.fullmatch(text)):
        return text
    weeks, days, *rest = found.groups()
    whole_days = 7 * int(weeks or 0) + int(days or 0)
    of_time = "".join(f"{amount}{unit}" for amount, unit in zip(rest, "HMS", strict=True) if amount)
    return "P" + f"{whole_days}D" * bool(whole_days or not of_time) + f"T{of_time}" * bool(of_time)
