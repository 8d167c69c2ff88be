"""What Variables, connections and pools have in common: a name, and the two ways in which it can be the wrong one."""

from collections.abc import Iterable

from turnout.core.errors import Refusal

_LONGEST = 250


class Missing(Refusal):
    """Nothing has that name."""


class Taken(Refusal):
    """Something has that name already."""


def check(name: str, kind: str) -> None:
    if not name.strip() or len(name) > _LONGEST or not name.isprintable():
        raise Refusal(f"{name[:_LONGEST]!r} cannot name a {kind}. Use 1 to {_LONGEST} printable characters.")


def check_texts(texts: Iterable[object], subject: str) -> None:
    """Neither of these can be stored in every database."""
    for text in texts:
        if isinstance(text, str) and any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
            raise Refusal(f"{subject} holds bytes that are not text. Give it as UTF-8.")
