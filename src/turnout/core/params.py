"""Checking the value of a param against its JSON Schema."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field


class ParamSpec(Struct, frozen=True, omit_defaults=True):
    # Encoded as in values.py; None if the param has no default, and so must be given.
    default: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)
    description: str | None = None


def violation(value: Any, schema: Mapping[str, Any]) -> str | None:
    """What is wrong with the value, if anything."""
    if not schema:
        return None
    import jsonschema

    validator = jsonschema.validators.validator_for(schema)(schema, format_checker=jsonschema.FormatChecker())
    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return error.message if error else None


def conf_violations(params: Mapping[str, ParamSpec], conf: Mapping[str, object]) -> list[str]:
    found = []
    for name, param in params.items():
        if name in conf:
            if problem := violation(conf[name], param.schema):
                found.append(f"param {name!r}: {problem}")
        elif param.default is None:
            found.append(f"param {name!r} has no default, so the conf must give it")
    return found
