"""The stored form of an XCom value, for code that must read it without building users' objects.

A value is strict JSON. What JSON lacks is written as {TAG: kind, "value": ...}, where the inner value is the nearest
plain JSON: a list for a tuple or a set, ISO text for a date, the fields for a dataclass. Text that holds a secret
has the kind "secret", with the `spans` where it does, so that whoever reads the value masks it too.
"""

import json
from collections.abc import Iterable
from typing import Any

TAG = "__turnout__"
RETURN_KEY = "return_value"
MASK = "***"

Span = tuple[int, int]


def hide(text: str, spans: Iterable[Span]) -> str:
    """Masks the spans of the text. Those that overlap get one mask."""
    parts, at = list[str](), 0
    for start, end in sorted(spans):
        if start >= at:
            parts += text[at:start], MASK
        at = max(at, end)
    return "".join([*parts, text[at:]])


def plain(stored: str) -> Any:
    """The value as plain JSON, with its secrets."""
    return json.loads(stored, object_hook=_untagged)


def from_plain(value: Any) -> str:
    """The stored form of plain JSON. An object that has the key TAG is wrapped, so that it is read back as it is."""

    def wrapped(node: dict[str, Any]) -> dict[str, Any]:
        return {TAG: "dict", "value": list(node.items())} if TAG in node else node

    return json.dumps(json.loads(json.dumps(value), object_hook=wrapped), allow_nan=False)


def without_secrets(stored: str) -> Any:
    """The value as plain JSON, with the secrets masked that the task which stored it knew."""
    return json.loads(stored, object_hook=_masked)


def secrets_in(stored: str) -> list[str]:
    found: list[str] = []

    def note(node: dict[str, Any]) -> None:
        if node.get(TAG) == "secret":
            found.extend(node["value"][start:end] for start, end in node["spans"])

    json.loads(stored, object_hook=note)
    return found


def _masked(node: dict[str, Any]) -> Any:
    return hide(node["value"], node["spans"]) if node.get(TAG) == "secret" else _untagged(node)


def _untagged(node: dict[str, Any]) -> Any:
    if TAG not in node:
        return node
    return dict(node["value"]) if node[TAG] == "dict" else node["value"]


def items(stored: str) -> list[str]:
    """The stored forms of what a task mapped over this value receives: the items of a list, or a dict's pairs."""
    node = json.loads(stored)
    if isinstance(node, dict):
        if TAG in node and node[TAG] != "dict":
            node = node.get("value")
        else:
            node = [{TAG: "tuple", "value": pair} for pair in (node["value"] if TAG in node else node.items())]
    # XCom.set may have replaced the list with anything.
    return [json.dumps(item) for item in node] if isinstance(node, list) else []
