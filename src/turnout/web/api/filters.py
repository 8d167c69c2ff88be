"""The filters and cursors that the lists which the database makes share."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import cast

from pydantic import BaseModel, Field, FiniteFloat

from turnout.core.errors import UserError
from turnout.store.searches import Comparison, Condition
from turnout.web.api.common import EVERY, Moment, Paging

_CURSOR = re.compile(r"(after|skip)-([0-9]{1,9})")


class Bounded(BaseModel):
    def bounds(self) -> Iterator[Condition]:
        """From the fields whose names end in a comparison."""
        for name, bound in self:
            field, _, comparison = name.rpartition("_")
            if bound is not None and comparison in ("gt", "gte", "lt", "lte"):
                if isinstance(bound, datetime):
                    # A reply gives a time to the microsecond, and a caller may send that back as a bound.
                    bound = bound.timestamp() + (5e-7 if comparison in ("gt", "lte") else -5e-7)
                yield Condition(field.removeprefix("dag_run_"), cast(Comparison, comparison), bound)


class DateBounds(Bounded):
    logical_date_gt: Moment | None = None
    logical_date_gte: Moment | None = None
    logical_date_lt: Moment | None = None
    logical_date_lte: Moment | None = None
    run_after_gt: Moment | None = None
    run_after_gte: Moment | None = None
    run_after_lt: Moment | None = None
    run_after_lte: Moment | None = None


class Bounds(DateBounds):
    start_date_gt: Moment | None = None
    start_date_gte: Moment | None = None
    start_date_lt: Moment | None = None
    start_date_lte: Moment | None = None
    end_date_gt: Moment | None = None
    end_date_gte: Moment | None = None
    end_date_lt: Moment | None = None
    end_date_lte: Moment | None = None
    duration_gt: FiniteFloat | None = None
    duration_gte: FiniteFloat | None = None
    duration_lt: FiniteFloat | None = None
    duration_lte: FiniteFloat | None = None


class CursorPaging(Paging):
    cursor: str | None = Field(None, description="Empty to start, and then each `next_cursor`. Nothing is counted.")

    def position(self, kind: str) -> int:
        """The number in a cursor: the id to go on `after`, or how many entries to `skip`."""
        if not self.cursor:
            return 0
        if not (parts := _CURSOR.fullmatch(self.cursor)) or parts[1] != kind:
            raise UserError("That is not a cursor of this list in this order. Start with an empty one.")
        return int(parts[2])


def among(**wanted: Sequence[object] | None) -> Iterator[Condition]:
    return (Condition(field, "in", named) for field, named in wanted.items() if named)


def patterns(wanted: Paging, **fields: str) -> Iterator[Condition]:
    """From the two patterns of each name, for the field that it stands for."""
    for name, field in fields.items():
        likes, prefixes = wanted.choices(name)
        yield from [Condition(field, "like", likes)] if likes else []
        yield from [Condition(field, "prefix", prefixes)] if prefixes else []


def named(name: str | None) -> list[str] | None:
    return None if name in (None, EVERY) else [str(name)]
