"""The stored form of an XCom value, for code that must read it without building users' objects.

A value is strict JSON. What JSON lacks is written as {TAG: kind, "value": ...}, where the inner value is the nearest
plain JSON: a list for a tuple or a set, ISO text for a date, the fields for a dataclass.
"""

import json
from typing import Any

TAG = "__turnout__"
RETURN_KEY = "return_value"


def plain(stored: str) -> Any:
    """The value as plain JSON, for showing."""
    return json.loads(stored, object_hook=_untagged)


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
