"""What a param's schema asks for, in plain words. No sentence quotes the value, which may be a secret."""

import json
from typing import Any

from turnout import settings
from turnout.core import formats, params
from turnout.core.params import ParamSpec
from turnout.web.pages.param_form.controls import Kind, Schema

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
    "null": "empty",
}
_FORMATS = {
    "date": "a date",
    "date-time": "a date and a time",
    "time": "a time",
    "duration": "a duration",
    "email": "an e-mail address",
    "idn-email": "an e-mail address",
    "uri": "an address",
    "hostname": "a host name",
    "ipv4": "an IPv4 address",
    "ipv6": "an IPv6 address",
    "uuid": "a UUID",
    "regex": "a regular expression",
}
_EXAMPLES = formats.EXAMPLES | {"duration": "15 min, 1 d 12 h or PT15M"}
# Each has its verb, and the noun that its number counts.
_BOUNDS = {
    "minimum": ("be", "at least", ""),
    "exclusiveMinimum": ("be", "more than", ""),
    "maximum": ("be", "at most", ""),
    "exclusiveMaximum": ("be", "less than", ""),
    "multipleOf": ("be", "a multiple of", ""),
    "minLength": ("have", "at least", "character"),
    "maxLength": ("have", "at most", "character"),
    "minItems": ("have", "at least", "item"),
    "maxItems": ("have", "at most", "item"),
    "minProperties": ("have", "at least", "key"),
    "maxProperties": ("have", "at most", "key"),
}
_MOST_LISTED = 10


def hint(kind: Kind, schema: Schema) -> str:
    """What to say at a field before anything is typed."""
    types = params.types_of(schema)
    lead = {
        "const": "This cannot be changed",
        "integer": "A whole number",
        "date-time": f"In {settings.timezone()}",
        "duration": f"Such as {_EXAMPLES['duration']}",
        "lines": "One on each line",
        "json": "JSON",
        "mixed": _capital(_one_of_types(types - {"null"})) if types - {"null"} else "Text, or JSON",
        "string": _capital(_format(schema["format"])) if str(schema.get("format")) in _FORMATS else "",
    }.get(kind, "")
    bounds = [_bound(name, schema[name]) for name in _BOUNDS if type(schema.get(name)) in (int, float)]
    optional = ["may be left empty"] * ("null" in types and kind not in ("choice", "const"))
    return _capital(", ".join(filter(None, [lead, *bounds, *optional])))


def problem(value: Any, param: ParamSpec) -> str | None:
    """What is wrong with the value. It completes a sentence about the field."""
    if not (error := params.first_error(value, param.schema, is_default=params.equals_default(param, value))):
        return None
    if value is None:
        return "needs a value"
    demand = _demand(str(error.validator), error.validator_value, error.instance)
    path = ", ".join(f"item {each + 1}" if isinstance(each, int) else repr(each) for each in error.absolute_path)
    return f"has a mistake at {path}: it {demand}" if path else demand


def _demand(keyword: str, wanted: Any, given: Any) -> str:
    if keyword in _BOUNDS:
        return f"must {_BOUNDS[keyword][0]} {_bound(keyword, wanted)}"
    match keyword:
        case "type":
            return f"must be {_one_of_types(params.types_of({'type': wanted}))}"
        case "format":
            return f"must be {_format(wanted)}"
        case "pattern":
            return f"must match the pattern {wanted}"
        case "enum" if len(wanted) <= _MOST_LISTED:
            return f"must be {_either([json.dumps(each, ensure_ascii=False) for each in wanted])}"
        case "enum":
            return "must be one of its choices"
        case "const":
            return "cannot be changed"
        case "uniqueItems":
            return "must not have an item twice"
        case "required":
            return f"must have the key {next(name for name in wanted if name not in given)!r}"
        case "additionalProperties":
            return "has a key that is not allowed"
        case "anyOf" | "oneOf":
            return "fits none of the forms that are allowed"
    return f"does not meet the rule {keyword} of its schema"


def _bound(keyword: str, limit: float) -> str:
    _, words, noun = _BOUNDS[keyword]
    return f"{words} {limit:,} {noun}{'s' * bool(noun and limit != 1)}".rstrip()


def _format(name: str) -> str:
    return _FORMATS.get(name, f"in the format {name}") + (f", such as {_EXAMPLES[name]}" if name in _EXAMPLES else "")


def _one_of_types(types: set[str]) -> str:
    return _either([words for name, words in _TYPES.items() if name in types])


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
