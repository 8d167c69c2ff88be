"""Checking the value of a param against its JSON Schema."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from turnout.core import values

if TYPE_CHECKING:
    from jsonschema import ValidationError


class ParamSpec(Struct, frozen=True, omit_defaults=True):
    # Encoded as in values.py; None if the param has no default, and so must be given.
    default: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)
    description: str | None = None


def first_error(value: Any, schema: Mapping[str, Any], *, is_default: bool = False) -> "ValidationError | None":
    if not schema:
        return None
    import jsonschema

    from turnout.core import formats

    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=formats.checker(is_default))
    error: ValidationError | None = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return error


def violation(value: Any, schema: Mapping[str, Any], *, is_default: bool = False) -> str | None:
    """What is wrong with the value, if anything."""
    if not (error := first_error(value, schema, is_default=is_default)):
        return None
    from turnout.core import formats

    example = formats.EXAMPLES.get(str(error.validator_value)) if error.validator == "format" else None
    return f"{error.message}, such as {example}" if example else error.message


def with_integers(value: Any, schema: Any) -> Any:
    """JSON Schema takes 5.0 for an integer, and Python does not. So where one is wanted, it becomes 5."""
    if not schema or not isinstance(schema, Mapping):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value) if (types := types_of(schema)) and "integer" in types and "number" not in types else value
    if type(value) is list and "items" in schema:
        return [with_integers(item, schema["items"]) for item in value]
    if type(value) is dict and (known := schema.get("properties")):
        return {name: with_integers(item, known.get(name)) for name, item in value.items()}
    return value


def types_of(schema: Mapping[str, Any]) -> set[str]:
    declared = schema.get("type", ())
    options = (each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ()) if isinstance(each, Mapping))
    return ({declared} if isinstance(declared, str) else set(declared)).union(*map(types_of, options))


def equals_default(param: ParamSpec, value: object) -> bool:
    return param.default is not None and value == values.plain(param.default)


def conf_violations(params: Mapping[str, ParamSpec], conf: Mapping[str, object]) -> list[str]:
    found = []
    for name, param in params.items():
        if name in conf:
            if problem := violation(conf[name], param.schema, is_default=equals_default(param, conf[name])):
                found.append(f"param {name!r}: {problem}")
        elif param.default is None:
            found.append(f"param {name!r} has no default, so the conf must give it")
    return found
