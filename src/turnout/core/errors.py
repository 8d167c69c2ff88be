"""The errors that are shown to users, and helpers for wording them."""

from collections.abc import Iterable, Sequence


class UserError(Exception):
    """A user's request cannot be carried out. The message gives the cause and the fix, and has no traceback."""

    # Whether the same request may succeed if it is repeated.
    is_transient = False


# Users see it by this name in task logs, import errors and stored reasons, and may have imported it to catch it.
Refusal = UserError
UserError.__name__ = UserError.__qualname__ = "Refusal"


class NotFound(UserError):
    """Nothing has that name."""


class AlreadyExists(UserError):
    """Something has that name already."""


class Conflict(UserError):
    """What the user saw has changed since, so the request is not carried out."""


class Forbidden(UserError):
    """This user may not do that."""


def did_you_mean(word: str, known: Iterable[str], *, closeness: float = 0.6) -> str:
    """A sentence to append to an error message, or nothing if no known word is close."""
    import difflib

    closest = difflib.get_close_matches(word, list(known), n=1, cutoff=closeness)
    return f" Did you mean {closest[0]!r}?" if closest else ""


def listing(names: Sequence[str], total: int | None = None, *, most: int = 4) -> str:
    """'a', 'a and b', or 'a, b, c and 9 more', where `total` counts the names left out too."""
    total = len(names) if total is None else total
    shown = list(names if total <= most else names[: most - 1])
    if len(shown) < total:
        shown.append(f"{total - len(shown):,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def process_ending(status: int | None) -> str:
    """Completes "the process ...". A negative status is a signal, and None means that the status is unknown."""
    if status is None:
        return "disappeared"
    if status >= 0:
        return f"exited with status {status}"
    import signal

    names = {each.value: each.name for each in signal.Signals}
    hint = " (often a lack of memory)" if -status == signal.SIGKILL else ""
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"
