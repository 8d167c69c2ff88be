"""Telling a mistyped name from another name of the same family."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


def mistyped(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs only by a letter more or less, two swapped letters, capitals or punctuation.

    A changed letter or digit does not count, since load_a and load_b are likely to be two things.
    """
    word = _letters(name)
    return next((each for each in sorted(known) if each != name and _is_slip(word, _letters(each))), None)


def correction(name: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for a name that is not known. A task in a group is often named without its prefix."""
    known = list(known)
    meant = next((each for each in known if each.endswith(f".{name}")), None) or mistyped(name, known)
    if meant := meant or next(iter(get_close_matches(name, known, n=1, cutoff=0.75)), None):
        return f"write {meant!r} if you mean that, or {otherwise}"
    return otherwise


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_slip(one: str, other: str) -> bool:
    short, long = sorted([one, other], key=len)
    if short == long:
        return True
    at = next((at for at, (left, right) in enumerate(zip(short, long, strict=False)) if left != right), len(short))
    if len(short) == len(long):
        pair = long[at : at + 2]
        return pair.isalpha() and short == long[:at] + pair[::-1] + long[at + 2 :]
    return long[at].isalpha() and short == long[:at] + long[at + 1 :]
