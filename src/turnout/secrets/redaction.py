"""Makes copies of values with their secrets masked."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnout.core.values import MASK, Span, hide
from turnout.secrets import json_text
from turnout.secrets.json_text import Node
from turnout.secrets.masking import spans_in
from turnout.secrets.names import is_sensitive, secrets_in_text


def redact(value: Any, name: str | None = None) -> Any:
    """Returns a copy in which the known secrets, and all values with a sensitive name, are masked."""
    return redacted(value, is_sensitive(name))


def redacted(value: Any, is_secret: bool) -> Any:
    if isinstance(value, Mapping):
        return {name: redacted(item, is_secret or is_sensitive(name)) for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        items = [redacted(item, is_secret) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if is_secret and value is not None:
        return MASK
    return hide(value, spans_in(value) + secrets_in_text(value)) if isinstance(value, str) else value


def redact_stored(text: str, name: str = "") -> str:
    """Masks the secrets in a Variable or a connection's field, and keeps every other character."""
    if is_sensitive(name):
        return MASK
    if not (root := json_text.parse(text)):
        return hide(text, secrets_in_text(text))
    secrets = _with_secrets(root)
    return json_text.replaced(text, ((leaf, json_text.literal(hide(value, spans))) for leaf, value, spans in secrets))


def secrets_of(text: str, name: str = "") -> list[str]:
    """What redact_stored() masks."""
    root = json_text.parse(text)
    found = [each[1:] for each in _with_secrets(root)] if root else [(text, secrets_in_text(text))]
    return [text] * is_sensitive(name) + [value[start:end] for value, spans in found for start, end in spans]


def _with_secrets(node: Node, is_secret: bool = False) -> Iterator[tuple[Node, str, list[Span]]]:
    for name, item in node.items:
        yield from _with_secrets(item, is_secret or is_sensitive(name))
    if node.is_leaf and (value := node.value) is not None:
        text = value if isinstance(value, str) else node.text
        if spans := [(0, len(text))] if is_secret else secrets_in_text(text):
            yield node, text, spans
