"""Puts the secrets back into text that a user has edited with them masked.

A mask gets a secret back only if it can stand for no other. In any doubt, the edit is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from turnout.core.errors import UserError
from turnout.core.values import MASK
from turnout.secrets import json_text, redaction
from turnout.secrets.json_text import Node

# The word before a mask, as in `password=`, is looked for within this many characters.
_LONGEST_LABEL = 200
# A secret in text may be followed by one of these, if not by what followed it before.
_ENDINGS = ("", "\n", "\r", ";", "&")

# How often a part of the JSON has each plain value, by its path.
_Facts = Counter[tuple[tuple[str | None, ...], str]]


class _Item(NamedTuple):
    """A part of the JSON before the edit, as it was shown and as it is stored."""

    shown: Node
    stored: Node


class _Unclear(Exception):
    """Its arguments are the names that lead to the mask."""


def restored(edited: str, shown: str, stored: str, subject: str) -> str:
    """`shown` is `stored` with its secrets masked. `subject` begins the sentence of an error."""
    if edited == shown or (shown == MASK and edited.strip() == MASK):
        return stored
    if shown == stored or MASK not in edited:
        return edited
    try:
        if not (before := json_text.parse(shown)):
            return _in_text(edited, shown, stored)
        if not (after := json_text.parse(edited)):
            raise UserError(f"{subject} is no longer valid JSON, so the secret behind {MASK} cannot be kept. Mend it.")
        whole = json_text.parse(stored)
        assert whole is not None
        return json_text.replaced(edited, _in_json(after, _Item(before, whole), ()))
    except _Unclear as unclear:
        place = f" under {'.'.join(unclear.args)!r}" if unclear.args else ""
        raise UserError(
            f"{subject} has {MASK}{place}, which only hides a secret, and after this edit it is not certain which. "
            f"Type the secret in place of {MASK}, or leave what is around it as it was."
        ) from None


def refuse_masks(text: str, name: str, before: str | None, subject: str) -> None:
    """Refuses a mask in the place of a secret, as in text that was copied from a listing, unless it was there."""
    now, then = (redaction.secrets_of(each or "", name).count(MASK) for each in (text, before))
    if now > then:
        raise UserError(f"{subject} has {MASK}, which only hides a secret. Give the secret itself.")


def _in_json(edited: Node, item: _Item | None, path: tuple[str, ...]) -> Iterator[tuple[Node, str]]:
    if not _has_mask(edited):
        return
    if item is None or edited.is_leaf != item.shown.is_leaf:
        raise _Unclear(*path)
    if edited.is_leaf:
        yield edited, _in_leaf(edited, item, path)
        return
    for (name, part), earlier in zip(edited.items, _counterparts(edited, item), strict=True):
        yield from _in_json(part, earlier, path if name is None else (*path, name))


def _in_leaf(edited: Node, item: _Item, path: tuple[str, ...]) -> str:
    if edited.value == item.shown.value:
        return item.stored.text
    if not isinstance(stored := item.stored.value, str) or MASK not in item.shown.value:
        raise _Unclear(*path)
    if stored == item.shown.value:
        return edited.text
    try:
        return json_text.literal(_in_text(edited.value, item.shown.value, stored))
    except _Unclear:
        raise _Unclear(*path) from None


def _has_mask(node: Node) -> bool:
    return MASK in node.text or any(_has_mask(item) for _, item in node.items)


def _facts(node: Node) -> _Facts:
    return Counter((path, repr(leaf.value)) for path, leaf in node.leaves())


def _counterparts(edited: Node, parent: _Item) -> list[_Item | None]:
    """For each item of a list or an object, the item that it was before the edit, if that is certain."""
    if edited.text != parent.shown.text:
        return [None] * len(edited.items)
    earlier = [_Item(a, b) for (_, a), (_, b) in zip(parent.shown.items, parent.stored.items, strict=True)]
    old, new = ([_facts(item) for _, item in each.items] for each in (parent.shown, edited))
    old_names, new_names = ([name for name, _ in each.items] for each in (parent.shown, edited))
    if (old, old_names) == (new, new_names):
        return list(earlier)
    places = _by_content(old, new) if edited.text == "[" else _by_name(old, new, old_names, new_names)
    return [None if place is None else earlier[place] for place in places]


def _by_name(
    old: list[_Facts], new: list[_Facts], old_names: list[str | None], new_names: list[str | None]
) -> list[int | None]:
    """A name keeps its secrets, unless it now has the contents of a neighbour that is gone or has changed."""
    counts, now = Counter(old_names), dict(zip(new_names, new, strict=True))
    place_of = {name: place for place, name in enumerate(old_names) if counts[name] == 1}
    moved = [facts for name, facts in zip(old_names, old, strict=True) if now.get(name) != facts]

    def is_still_itself(facts: _Facts, before: _Facts) -> bool:
        return not any((facts & other).total() > (facts & before).total() for other in moved)

    found = [place_of.get(name) for name in new_names]
    return [
        at if at is not None and is_still_itself(facts, old[at]) else None for at, facts in zip(found, new, strict=True)
    ]


def _by_content(old: list[_Facts], new: list[_Facts]) -> list[int | None]:
    """An item of a list is known by its plain values, since items are inserted, deleted and sorted."""
    alike: dict[frozenset[object], tuple[list[int], list[int]]] = {}
    for side, items in enumerate((old, new)):
        for place, facts in enumerate(items):
            alike.setdefault(frozenset(facts.items()), ([], []))[side].append(place)
    # Items that look the same can be told apart only by their order, and only if none was added or removed.
    found = {to: at for was, now in alike.values() if len(was) == len(now) for at, to in zip(was, now, strict=True)}
    gone = sorted(set(range(len(old))) - set(found.values()))
    changed = [place for was, now in alike.values() if not was for place in now]
    for place in changed:
        # It must have kept something that only one of the missing items had, and nothing that only another had.
        shared = {at: new[place] & old[at] for at in gone}
        best = [at for at in gone if all(shared[other] < shared[at] for other in gone if other != at)]
        # If just one is missing, and nothing else has changed, the item was edited where it stands.
        if best and (len(gone) > 1 or (gone == changed and len(old) == len(new)) or _is_told_by(shared[best[0]], old)):
            found[place] = best[0]
    claims = Counter(found.values())
    return [at if (at := found.get(place)) is not None and claims[at] == 1 else None for place in range(len(new))]


def _is_told_by(facts: _Facts, items: list[_Facts]) -> bool:
    """Whether some value among the facts is plain, and belongs to only one of the items."""
    return any(fact[1] != repr(MASK) and sum(fact in item for item in items) == 1 for fact in facts)


class _Place(NamedTuple):
    """What is around a mask in a text."""

    line: tuple[str, int]
    label: str
    following: str


def _places(text: str) -> list[_Place]:
    places = []
    for line in text.split("\n"):
        for mask in re.finditer(re.escape(MASK), line):
            label = re.search(r"\w*\W*$", line[max(0, mask.start() - _LONGEST_LABEL) : mask.start()])
            following = line[mask.end() : mask.end() + 1]
            places.append(_Place((line.rstrip("\r"), mask.start()), label[0] if label else "", following))
    return places


def _in_text(edited: str, shown: str, stored: str) -> str:
    """A mask is known by its line, if that is unchanged, or else by the word before it."""
    if shown == MASK:
        if edited.startswith(MASK) or edited.rstrip().endswith(MASK):
            raise _Unclear
        return edited
    old, new, secrets = _places(shown), _places(edited), _behind_masks(shown, stored)
    first, *rest = edited.split(MASK)
    parts = [first]
    for place, after in zip(new, rest, strict=True):
        for key in ("line", "label"):
            was, now = (
                [at for at, each in enumerate(side) if getattr(each, key) == getattr(place, key)] for side in (old, new)
            )
            if len(was) == len(now) == 1 and place.following in (old[was[0]].following, *_ENDINGS):
                parts += secrets[was[0]], after
                break
        else:
            raise _Unclear
    return "".join(parts)


def _behind_masks(shown: str, stored: str) -> list[str]:
    first, *between, last = shown.split(MASK)
    rest, secrets = stored[len(first) : len(stored) - len(last)], list[str]()
    for separator in between:
        # A secret that holds the text which follows it could end at either.
        at = rest.find(separator, 1)
        if not separator or at < 0 or rest.count(separator) > MASK.join(between[len(secrets) :]).count(separator):
            raise _Unclear
        secrets.append(rest[:at])
        rest = rest[at + len(separator) :]
    return [*secrets, rest]
