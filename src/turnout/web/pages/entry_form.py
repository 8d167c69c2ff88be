"""The form of a Variable, a connection or a pool, and which of its fields the user has changed."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from turnout.core.values import MASK
from turnout.web.pages.render import as_sent


class FormField(NamedTuple):
    name: str
    label: str
    input: Literal["text", "lines", "number", "password", "checkbox"] = "text"
    is_required: bool = False
    is_listed: bool = True
    # Whether all of it may be a secret.
    may_be_secret: bool = False


class Box(NamedTuple):
    """A field as it is on the page."""

    field: FormField
    text: str
    # A digest of the text that the user began with.
    was: str
    # The box of a secret is empty, so that what is typed in it cannot mix with a mask.
    hides_secret: bool = False
    is_removed: bool = False
    # In a conflict, what someone else has stored in a field that this user has changed too.
    theirs: str | None = None


def boxes(fields: Sequence[FormField], entry: Mapping[str, Any], form: Mapping[str, str] | None = None) -> list[Box]:
    """The boxes show the `entry`, except where the user has changed them in a `form` that is coming back."""
    typed = changes(fields, entry, form) if form else {}
    return [_box(field, entry, form or {}, typed) for field in fields]


def changes(fields: Sequence[FormField], entry: Mapping[str, Any], form: Mapping[str, str]) -> dict[str, str]:
    """The text of each field that the user has changed. A browser alters the rest, as by dropping their \\r."""
    typed = {}
    for field in fields:
        text = form.get(field.name, "" if field.input == "checkbox" else None)
        if text is not None and _digest(text) != form.get(f"was.{field.name}", _digest(_text_of(field, entry))):
            before = str(entry.get(field.name))
            typed[field.name] = text.replace("\n", "\r\n") if before.count("\r\n") == before.count("\n") > 0 else text
        elif f"remove.{field.name}" in form:
            typed[field.name] = ""
    return typed


def _box(field: FormField, entry: Mapping[str, Any], form: Mapping[str, str], typed: Mapping[str, str]) -> Box:
    text = _text_of(field, entry)
    box = Box(field, text, _digest(text), _hides_secret(field, entry), f"remove.{field.name}" in form)
    if field.name not in typed:
        return box
    has_moved = form.get(f"was.{field.name}", box.was) != box.was and as_sent(typed[field.name]) != text
    return box._replace(text=typed[field.name], theirs=text if entry and has_moved else None)


def _hides_secret(field: FormField, entry: Mapping[str, Any]) -> bool:
    return field.may_be_secret and entry.get(field.name) == MASK


def _text_of(field: FormField, entry: Mapping[str, Any]) -> str:
    value = entry.get(field.name)
    if field.input == "checkbox":
        return "on" if value else ""
    return "" if value is None or _hides_secret(field, entry) else as_sent(str(value))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
