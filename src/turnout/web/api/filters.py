"""The filters and cursors that the lists which the database makes share."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar, cast

from pydantic import BaseModel, Field, FiniteFloat, create_model

from turnout.core.errors import UserError
from turnout.store.searches import Comparison, Condition
from turnout.web.api.common import EVERY, Moment, Paging, Pattern

Model = TypeVar("Model", bound=BaseModel)

_CURSOR = re.compile(r"(after|skip)-([0-9]{1,9})")
_COMPARISONS = ("gt", "gte", "lt", "lte")


def adding(
    *, patterns: Sequence[str] = (), dates: Sequence[str] = (), numbers: Sequence[str] = ()
) -> Callable[[type[Model]], type[Model]]:
    """Adds optional fields to a model: NAME_pattern and NAME_prefix_pattern, or NAME_gt, _gte, _lt and _lte."""
    fields: dict[str, Any] = {
        **{f"{name}_{kind}": (Pattern, None) for name in patterns for kind in ("pattern", "prefix_pattern")},
        **{f"{name}_{comparison}": (Moment | None, None) for name in dates for comparison in _COMPARISONS},
        **{f"{name}_{comparison}": (FiniteFloat | None, None) for name in numbers for comparison in _COMPARISONS},
    }
    return lambda model: create_model(model.__name__, __base__=model, **fields)


class Bounded(BaseModel):
    def bounds(self) -> Iterator[Condition]:
        """From the fields whose names end in a comparison."""
        for name, bound in self:
            field, _, comparison = name.rpartition("_")
            if bound is not None and comparison in _COMPARISONS:
                if isinstance(bound, datetime):
                    # A reply gives a time to the microsecond, and a caller may send that back as a bound.
                    bound = bound.timestamp() + (5e-7 if comparison in ("gt", "lte") else -5e-7)
                yield Condition(field.removeprefix("dag_run_"), cast(Comparison, comparison), bound)


@adding(dates=["logical_date", "run_after", "start_date", "end_date"], numbers=["duration"])
class Bounds(Bounded):
    pass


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
