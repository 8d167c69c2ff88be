"""The ids of DAGs, tasks and groups."""

import re

from turnout.core.graph import Location
from turnout.sdk.exceptions import DuplicateTaskIdFound

_ID = re.compile(r"[\w.-]+")
_NUMBERED = re.compile(r"(.+)__(\d+)")
MAX_ID_LENGTH = 250


def validate_key(k: str, max_length: int = MAX_ID_LENGTH, *, what: str = "key") -> None:
    if not isinstance(k, str):
        raise TypeError(f"The {what} must be a string, but is {k!r}.")
    if len(k) > max_length:
        raise ValueError(f"The {what} {k[:40]!r}... is longer than {max_length} characters. Shorten it.")
    if not _ID.fullmatch(k):
        raise ValueError(f"The {what} {k!r} may hold only letters, digits, dashes, dots and underscores.")


class TakenIds:
    """The task and group ids of one DAG, which share a namespace."""

    def __init__(self) -> None:
        self._taken: dict[str, Location] = {}
        self._highest_suffix: dict[str, int] = {}

    def take(self, node_id: str, where: Location) -> None:
        if first := self._taken.get(node_id):
            place = f"on line {first.line}" if first.file == where.file else f"at {first.file}:{first.line}"
            raise DuplicateTaskIdFound(
                f"Task id {node_id!r} has already been added to the DAG, {place}. Give one of them another id."
            )
        self._taken[node_id] = where
        if numbered := _NUMBERED.fullmatch(node_id):
            self._highest_suffix[numbered[1]] = max(self._highest_suffix.get(numbered[1], 0), int(numbered[2]))

    def free_label(self, prefix: str, label: str) -> str:
        """Returns the label or, if it is taken under the prefix, the label with the next free number."""
        if prefix + label not in self._taken:
            return label
        stem = numbered[1] if (numbered := _NUMBERED.fullmatch(label)) else label
        return f"{stem}__{self._highest_suffix.get(prefix + stem, 0) + 1}"
