"""A page of a long list of tasks. Its address names its first row, so a link outlasts a change to the list."""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request

from turnout.web.pages import links


class RowPage(NamedTuple):
    start: int
    end: int
    total: int
    previous: str | None
    following: str | None

    @classmethod
    def of(cls, request: Request, names: Sequence[str], first: str, size: int, offset: int = 0) -> "RowPage":
        """`offset` counts only if the list does not have `first`."""

        def link(position: int) -> str:
            return links.here(request, row=names[position] if position > 0 else None, start=None)

        start = names.index(first) if first in names else offset if offset < len(names) else 0
        end = min(start + size, len(names))
        return cls(start, end, len(names), link(start - size) if start else None, link(end) if names[end:] else None)
