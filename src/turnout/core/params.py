"""Checking the value of a param against its JSON Schema."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from turnout.core import values


class ParamSpec(Struct, frozen=True, omit_defaults=True):
    # Encoded as in values.py; None if the param has no default, and so must be given.
    default: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)
    description: str | None = None


def violation(value: Any, schema: Mapping[str, Any], *, is_default: bool = False) -> str | None:
    """What is wrong with the value, if anything."""
    if not schema:
        return None
    import jsonschema

    from turnout.core import formats

    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=formats.checker(is_default))
    if not (error := jsonschema.exceptions.best_match(validator.iter_errors(value))):
        return None
    example = formats.EXAMPLES.get(str(error.validator_value)) if error.validator == "format" else None
    return f"{error.message}, such as {example}" if example else error.message


def with_integers(value: Any, schema: Any) -> Any:
    """JSON Schema takes 5.0 for an integer, and Python does not. So where one is wanted, it becomes 5."""
    if not schema or not isinstance(schema, Mapping):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value) if (types := _types(schema)) and "integer" in types and "number" not in types else value
    if type(value) is list and "items" in schema:
        return [with_integers(item, schema["items"]) for item in value]
    if type(value) is dict and (known := schema.get("properties")):
        return {name: with_integers(item, known.get(name)) for name, item in value.items()}
    return value


def _types(schema: Mapping[str, Any]) -> set[str]:
    declared = schema.get("type", ())
    options = (each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ()) if isinstance(each, Mapping))
    return ({declared} if isinstance(declared, str) else set(declared)).union(*map(_types, options))


def conf_violations(params: Mapping[str, ParamSpec], conf: Mapping[str, object]) -> list[str]:
    found = []
    for name, param in params.items():
        if name in conf:
            is_default = param.default is not None and conf[name] == values.plain(param.default)
            if problem := violation(conf[name], param.schema, is_default=is_default):
                found.append(f"param {name!r}: {problem}")
        elif param.default is None:
            found.append(f"param {name!r} has no default, so the conf must give it")
    return found
