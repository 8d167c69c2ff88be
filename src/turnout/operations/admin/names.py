"""What Variables, connections and pools have in common: checks of their names and texts."""

from collections.abc import Iterable

from turnout.core.errors import UserError

_LONGEST = 250


def check(name: str, kind: str) -> None:
    if not name.strip() or len(name) > _LONGEST or not name.isprintable():
        raise UserError(f"{name[:_LONGEST]!r} cannot name a {kind}. Use 1 to {_LONGEST} printable characters.")


def check_texts(texts: Iterable[object], subject: str) -> None:
    """Rejects NUL characters and lone surrogates, which not every database can store."""
    for text in texts:
        if isinstance(text, str) and any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
            raise UserError(f"{subject} holds bytes that are not text. Give it as UTF-8.")
