"""The fields of the form, and the conf that a filled one stands for."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from turnout.core import params
from turnout.core import values as stored_values
from turnout.core.errors import UserError
from turnout.core.params import ParamSpec
from turnout.core.values import MASK
from turnout.secrets import edits, masked_values
from turnout.web.pages.param_form import controls, wording
from turnout.web.pages.param_form.controls import Kind, as_json

Form = Mapping[str, str]


class Option(NamedTuple):
    # As JSON.
    text: str
    label: str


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
    def label(self) -> str:
        return str(self.param.schema.get("title") or self.name)

    @property
    def description(self) -> str:
        return str(self.param.schema.get("description_md") or self.param.description or "").strip()

    @property
    def hint(self) -> str:
        return wording.hint(self.kind, self.param.schema)

    @property
    def is_required(self) -> bool:
        return not self.has_initial and "null" not in params.types_of(self.param.schema)

    @property
    def options(self) -> list[Option]:
        """What the field starts with is among them, even if the schema does not offer it."""
        own = (self.shown or ()) if self.kind == "choices" else [self.shown] * self.has_initial
        offered = controls.options_of(self.kind, self.param.schema)
        return list(dict.fromkeys(Option(json.dumps(each), self._label_of(each)) for each in (*offered, *own)))

    @property
    def examples(self) -> list[Option]:
        schema = self.param.schema
        listed = schema["examples"] if isinstance(schema.get("examples"), list) and self.kind != "choices" else []
        if self.kind in ("lines", "json"):
            return [Option(json.dumps(each, ensure_ascii=False), "") for each in listed]
        return [Option(controls.text_of(self.kind, schema, each), self._label_of(each)) for each in listed]

    @property
    def bounds(self) -> dict[str, float]:
        """A browser counts a box's steps from its minimum, so an integer's bounds must be whole."""
        schema, is_whole = self.param.schema, self.kind == "integer"
        return {
            name: whole(bound) if is_whole else bound
            for name, keyword, whole in (("min", "minimum", math.ceil), ("max", "maximum", math.floor))
            if isinstance(bound := schema.get(keyword), int | float) and abs(bound) < math.inf
        }

    @property
    def hides_secret(self) -> bool:
        """The box of a secret is empty, so that what is typed in it cannot mix with a mask."""
        return self.kind == "string" and self.shown == MASK != self.initial

    @property
    def text(self) -> str:
        if not self.has_initial or self.hides_secret:
            return ""
        return controls.text_of(self.kind, self.param.schema, self.shown)

    def option_key(self, position: int) -> str:
        return f"option.{position}.{self.name}"

    def ticked(self, form: Form) -> list[str]:
        """The texts of the options that are ticked. Those that it started with keep their order."""
        at_first = [json.dumps(each) for each in self.shown or ()]
        if self.key not in form:
            return at_first
        now = [each.text for position, each in enumerate(self.options) if self.option_key(position) in form]
        return [each for each in at_first if each in now] + [each for each in now if each not in at_first]

    def sent(self, form: Form) -> str:
        """The text that the form has for it. A browser sends nothing for a box that is not ticked."""
        if self.kind == "const":
            return self.text
        if self.kind == "choices" and not form.get(self.key):
            ticked = self.ticked(form)
            return self.text if ticked == self.ticked({}) else f"[{', '.join(ticked)}]"
        text = form.get(self.key, "false" if self.kind == "boolean" and form else self.text)
        return controls.as_shown(self.kind, text)

    def _label_of(self, value: Any) -> str:
        names, plain = self.param.schema.get("values_display"), value if isinstance(value, str) else json.dumps(value)
        if isinstance(names, Mapping) and (name := names.get(plain, names.get(str(value)))) is not None:
            return str(name)
        return {"null": "Not set", "true": "Yes", "false": "No"}.get(json.dumps(value), plain)


def of_params(specs: Mapping[str, ParamSpec], earlier: Mapping[str, Any], secrets: list[str]) -> list[ParamField]:
    fields = []
    for name, param in specs.items():
        initial = earlier.get(name, None if param.default is None else stored_values.plain(param.default))
        has_initial = name in earlier or param.default is not None
        if "const" in param.schema:
            initial, has_initial = param.schema["const"], True
        shown = masked_values.hidden(initial, name, secrets)
        kind = controls.kind_of(param.schema, initial, is_masked=shown != initial)
        fields.append(ParamField(name, param, kind, initial, has_initial, shown))
    return fields


def by_section(fields: list[ParamField]) -> dict[str, list[ParamField]]:
    """Those without a section come first."""
    sections: dict[str, list[ParamField]] = {"": []}
    for field in fields:
        sections.setdefault(str(field.param.schema.get("section") or ""), []).append(field)
    return sections


def conf_of(fields: list[ParamField], form: Form, typed: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the conf, and the errors by the key of their field.

    The JSON in `typed` overrides a field that was left alone, but not one that was changed.
    """
    conf, errors = {}, {}
    for field in fields:
        text, key, subject = field.sent(form), field.key, field.label
        if text != field.text and not (field.hides_secret and text.strip() == MASK):
            try:
                conf[field.name] = _value(field, text)
            except UserError as error:
                errors[key] = str(error)
                continue
        elif field.name in typed:
            conf[field.name], key, subject = typed[field.name], "conf", field.name
        elif not field.has_initial:
            conf[field.name] = None
        elif not _is_left_to_default(field):
            conf[field.name] = field.initial
        if field.name in conf and (problem := _problem(field, conf[field.name])):
            errors[key] = f"{subject} {problem}."
    return conf | {name: each for name, each in typed.items() if name not in conf}, errors


def _problem(field: ParamField, value: Any) -> str | None:
    return "needs a value" if value is None and field.is_required else wording.problem(value, field.param)


def _is_left_to_default(field: ParamField) -> bool:
    """A default stays out of the conf if it is a secret, or if JSON would change its type, as with a date."""
    default = field.param.default
    if default is None or stored_values.plain(default) != field.initial:
        return False
    return stored_values.TAG in default or field.shown != field.initial


def _value(field: ParamField, text: str) -> Any:
    if field.kind == "string":
        text = edits.restored(text, str(field.shown), str(field.initial), field.label)
    elif field.kind == "json":
        text = edits.restored(text, as_json(field.shown), as_json(field.initial), field.label)
    try:
        return controls.value_of(field.kind, field.param.schema, text, field.initial)
    except UserError as error:
        raise UserError(f"{field.label} {error}.") from None
