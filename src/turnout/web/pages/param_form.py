"""A form made from a DAG's params, and the conf that a filled one stands for."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from turnout.core import values as stored_values
from turnout.core.errors import UserError
from turnout.core.params import ParamSpec
from turnout.core.values import MASK
from turnout.secrets import edits, masked_values
from turnout.web.pages.render import as_sent

Kind = Literal["choice", "boolean", "integer", "number", "string", "json"]

_KINDS: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "string"}


class ParamField(NamedTuple):
    name: str
    param: ParamSpec
    kind: Kind
    # The default or, when triggering again, the earlier value. It may be a secret.
    initial: Any
    has_initial: bool
    # The same, with its secrets masked.
    shown: Any

    @property
    def key(self) -> str:
        return f"param.{self.name}"

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(json.dumps(each), str(each)) for each in self.param.schema["enum"]]

    @property
    def hides_secret(self) -> bool:
        """The box of a secret is empty, so that what is typed in it cannot mix with a mask."""
        return self.kind == "string" and self.shown == MASK != self.initial

    @property
    def text(self) -> str:
        if not self.has_initial or self.hides_secret or (self.shown is None and self.kind not in ("json", "choice")):
            return ""
        if self.kind == "string":
            return as_sent(str(self.shown))
        return as_json(self.shown) if self.kind == "json" else json.dumps(self.shown)


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()


def fields_of(params: Mapping[str, ParamSpec], earlier: Mapping[str, Any], secrets: list[str]) -> list[ParamField]:
    fields = []
    for name, param in params.items():
        initial = earlier.get(name, None if param.default is None else stored_values.plain(param.default))
        shown = masked_values.hidden(initial, name, secrets)
        kind = _kind(param.schema, initial, is_secret=masked_values.is_secret(name) or shown != initial)
        fields.append(ParamField(name, param, kind, initial, name in earlier or param.default is not None, shown))
    return fields


def conf_of(fields: list[ParamField], form: Mapping[str, str], typed: Mapping[str, Any]) -> dict[str, Any]:
    """Builds the conf. The JSON in `typed` overrides a field that was left alone, but not one that was changed."""
    untouched, changed = {}, {}
    for field in fields:
        text = form.get(field.key, "false" if field.kind == "boolean" else field.text)
        if field.kind == "boolean" and text == "false" and not field.has_initial:
            untouched[field.name] = False
        elif text != field.text and not (field.hides_secret and text.strip() == MASK):
            changed[field.name] = _value(field, text)
        elif field.has_initial and not _is_left_to_default(field):
            untouched[field.name] = field.initial
    return {**untouched, **typed, **changed}


def _is_left_to_default(field: ParamField) -> bool:
    """A default stays out of the conf if it is a secret, or if JSON would change its type, as with a date."""
    default = field.param.default
    if default is None or stored_values.plain(default) != field.initial:
        return False
    return stored_values.TAG in default or field.shown != field.initial


def _kind(schema: Mapping[str, Any], initial: object, *, is_secret: bool) -> Kind:
    declared = schema.get("type", [])
    types = [each for each in (declared if isinstance(declared, list) else [declared]) if each != "null"]
    kind: Kind = _KINDS.get(type(initial), "json")
    if types:
        kind = types[0] if types in (["boolean"], ["integer"], ["number"], ["string"]) else "json"
    # Only a text field can hold the mask.
    if is_secret and (kind in ("string", "json") or isinstance(initial, str)):
        return "string" if kind == "string" else "json"
    if isinstance(schema.get("enum"), list):
        return "choice"
    return "json" if kind == "boolean" and initial is None else kind


def _value(field: ParamField, text: str) -> Any:
    if not text.strip() and (field.kind != "string" or "null" in field.param.schema.get("type", ())):
        return None
    subject = f"The param {field.name}"
    if field.kind == "string":
        return edits.restored(text, str(field.shown), str(field.initial), subject)
    try:
        return json.loads(edits.restored(text, as_json(field.shown), as_json(field.initial), subject))
    except (ValueError, RecursionError):
        wanted = "a number" if field.kind in ("integer", "number") else 'JSON, where text has "quotes"'
        raise UserError(f"The param {field.name} must be {wanted}.") from None
