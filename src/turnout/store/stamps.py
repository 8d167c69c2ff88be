"""Stamps, by which an edit says what it began from. Made from a row as stored, one gives away nothing of a secret."""

import hashlib

from turnout.core.errors import Conflict


def of(row: object) -> str:
    return hashlib.sha256(ascii(row).encode()).hexdigest()[:32]


def require(seen: str | None, current: str, subject: str) -> None:
    """Call it in the transaction of the edit. With nothing `seen`, any state will do."""
    if seen not in (None, current):
        raise Conflict(f"{subject} has been changed since you read it, and is left as it is.")
