"""Makes copies of values with their secrets masked, and puts the secrets back into a copy that a user has edited."""

import json
from collections.abc import Mapping
from typing import Any

from turnout.secrets.masking import MASK, is_sensitive, json_in, masked


def redact(value: Any, name: str | None = None) -> Any:
    """Returns a copy in which the known secrets, and all values with a sensitive name, are masked."""
    return _redacted(value, is_sensitive(name))


def _redacted(value: Any, is_secret: bool) -> Any:
    if isinstance(value, Mapping):
        return {name: _redacted(item, is_secret or is_sensitive(name)) for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        items = [_redacted(item, is_secret) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if is_secret and value is not None:
        return MASK
    return masked(value) if isinstance(value, str) else value


def redact_stored(text: str, name: str) -> str:
    """Masks the secrets in a Variable or an extra. Text that holds none is returned unchanged."""
    if is_sensitive(name):
        return MASK
    fields = json_in(text)
    shown = redact(fields)
    return masked(text) if shown == fields else json.dumps(shown)


def restore_stored(edited: str, original: str) -> str:
    """Undoes redact_stored() after an edit: each mask that is still there is replaced by the original value."""
    if edited == MASK:
        return original
    fields = json_in(edited)
    restored = _restored(fields, json_in(original))
    return edited if restored == fields else json.dumps(restored)


def _restored(edited: Any, original: Any) -> Any:
    if isinstance(edited, dict) and isinstance(original, dict):
        return {name: _restored(item, original.get(name, item)) for name, item in edited.items()}
    if isinstance(edited, list) and isinstance(original, list):
        return [*map(_restored, edited, original), *edited[len(original) :]]
    return original if edited == MASK else edited
