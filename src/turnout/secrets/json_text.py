"""JSON with the place of each value in its text, so that one value can be replaced and every other byte kept."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]|[^\s,:\[\]{}"]+')


class Node(NamedTuple):
    # The whole of a string, a number, a boolean or null, and otherwise the opening bracket.
    text: str
    start: int
    # The items of a list or an object, with their names. In a list, those are None. A name may be there twice.
    items: "list[tuple[str | None, Node]]"

    @property
    def is_leaf(self) -> bool:
        return self.text not in ("{", "[")

    @property
    def value(self) -> Any:
        return json.loads(self.text)

    def leaves(self, path: tuple[str | None, ...] = ()) -> "Iterator[tuple[tuple[str | None, ...], Node]]":
        if self.is_leaf:
            yield path, self
        for name, item in self.items:
            yield from item.leaves((*path, name))


def parse(text: str) -> Node | None:
    """Returns None if the text is not JSON."""
    try:
        json.loads(text)
        tokens = _TOKEN.finditer(text)
        return _node(next(tokens), tokens)
    except (ValueError, RecursionError):
        return None


def _node(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> Node:
    node = Node(first[0], first.start(), [])
    while not node.is_leaf and (token := next(tokens))[0] not in ("}", "]"):
        name, token = (json.loads(token[0]), next(tokens)) if node.text == "{" else (None, token)
        node.items.append((name, _node(token, tokens)))
    return node


def literal(text: str) -> str:
    """A string as JSON, with escapes only for what cannot be stored as it is."""
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def replaced(text: str, leaves: Iterable[tuple[Node, str]]) -> str:
    """Replaces each leaf with the JSON that comes with it. They must be in the order of the text."""
    parts, at = list[str](), 0
    for leaf, new in leaves:
        parts += text[at : leaf.start], new
        at = leaf.start + len(leaf.text)
    return "".join([*parts, text[at:]])
