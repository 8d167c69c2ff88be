"""A form made from a DAG's params, and the conf that a filled one stands for."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from turnout.core import values as stored_values
from turnout.core.errors import UserError
from turnout.core.params import ParamSpec
from turnout.secrets import masked_values, masking, redaction

Kind = Literal["choice", "boolean", "integer", "number", "string", "json"]

_KINDS: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "string"}


class ParamField(NamedTuple):
    name: str
    param: ParamSpec
    kind: Kind
    # The default or, when triggering again, the earlier value. It may be a secret.
    initial: Any
    has_initial: bool

    @property
    def key(self) -> str:
        return f"param.{self.name}"

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(json.dumps(each), str(each)) for each in self.param.schema["enum"]]

    @property
    def text(self) -> str:
        shown = masked_values.hidden(self.initial, self.name)
        if not self.has_initial or (shown is None and self.kind not in ("json", "choice")):
            return ""
        if self.kind == "string" or shown == masking.MASK:
            return str(shown)
        return json.dumps(shown, indent=2, ensure_ascii=False) if self.kind == "json" else json.dumps(shown)


def fields_of(params: Mapping[str, ParamSpec], earlier: Mapping[str, Any]) -> list[ParamField]:
    fields = []
    for name, param in params.items():
        initial = earlier.get(name, None if param.default is None else stored_values.plain(param.default))
        kind = _kind(name, param.schema, initial)
        fields.append(ParamField(name, param, kind, initial, name in earlier or param.default is not None))
    return fields


def conf_of(fields: list[ParamField], form: Mapping[str, str], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Builds the conf. The JSON in `typed` overrides a field that was left alone, but not one that was changed."""
    untouched, changed = {}, {}
    for field in fields:
        text = form.get(field.key, "false" if field.kind == "boolean" else field.text)
        if field.kind == "boolean" and text == "false" and not field.has_initial:
            untouched[field.name] = False
        elif text != field.text:
            changed[field.name] = _value(field, text)
        elif field.has_initial and not _is_left_to_default(field):
            untouched[field.name] = field.initial
    return {**untouched, **typed, **changed}


def _is_left_to_default(field: ParamField) -> bool:
    """A default stays out of the conf if it is a secret, or if JSON would change its type, as with a date."""
    default = field.param.default
    if default is None or stored_values.plain(default) != field.initial:
        return False
    return stored_values.TAG in default or masked_values.hidden(field.initial, field.name) != field.initial


def _kind(name: str, schema: Mapping[str, Any], initial: object) -> Kind:
    declared = schema.get("type", [])
    types = [each for each in (declared if isinstance(declared, list) else [declared]) if each != "null"]
    kind: Kind = _KINDS.get(type(initial), "json")
    if types:
        kind = types[0] if types in (["boolean"], ["integer"], ["number"], ["string"]) else "json"
    # Only a text field can hold the mask.
    if masked_values.is_secret(name) and (kind in ("string", "json") or isinstance(initial, str)):
        return "string" if kind == "string" else "json"
    if isinstance(schema.get("enum"), list):
        return "choice"
    return "json" if kind == "boolean" and initial is None else kind


def _value(field: ParamField, text: str) -> Any:
    if not text.strip() and (field.kind != "string" or "null" in field.param.schema.get("type", ())):
        return None
    if field.kind == "string":
        return text
    try:
        return json.loads(redaction.restore_stored(text, json.dumps(field.initial)))
    except (ValueError, RecursionError):
        wanted = "a number" if field.kind in ("integer", "number") else 'JSON, where text has "quotes"'
        raise UserError(f"The param {field.name} must be {wanted}.") from None
