"""The old and new values of a Variable, a connection or a pool, as the audit log gives them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from turnout.core.errors import UserError

Entry = TypeVar("Entry")

_LONGEST_VALUE, _LEAD_IN = 500, 40


def readable(find: Callable[[], Entry | None]) -> Entry | None:
    """An entry whose encryption key is lost can still be replaced or deleted."""
    with suppress(UserError):
        return find()
    return None


def between(
    old: Entry | None,
    new: Entry | None,
    fields_of: Callable[[Entry], Mapping[str, Any]],
    redacted: Callable[[Entry], Entry] = lambda entry: entry,
) -> str:
    """A line for each field that differs. None stands for an entry that does not exist."""
    was, now = (fields_of(each) if each else {} for each in (old, new))
    shown_was, shown_now = (fields_of(redacted(each)) if each else {} for each in (old, new))
    differing = [name for name in {**was, **now} if _text(was.get(name)) != _text(now.get(name))]
    return "\n".join(f"{name}: {_change(_text(shown_was.get(name)), _text(shown_now.get(name)))}" for name in differing)


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _change(old: str, new: str) -> str:
    if old == new:
        return "a secret was changed"
    alike = next(
        (at for at, (was, now) in enumerate(zip(old, new, strict=False)) if was != now), min(len(old), len(new))
    )
    start = max(0, alike - _LEAD_IN) if max(len(old), len(new)) > _LONGEST_VALUE else 0
    return f"{_excerpt(old, start)} → {_excerpt(new, start)}"


def _excerpt(text: str, start: int) -> str:
    end = start + _LONGEST_VALUE
    return f"{'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}" if text else "(none)"
