"""Filters and cursors for the lists that the database filters, sorts and pages."""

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
        """Yields a condition for each field that is set and whose name ends in a comparison, such as `_gte`."""
        for name, bound in self:
            field, _, comparison = name.rpartition("_")
            if bound is not None and comparison in _COMPARISONS:
                if isinstance(bound, datetime):
                    # Replies round times to the microsecond, and a client may send one back as a bound.
                    bound = bound.timestamp() + (5e-7 if comparison in ("gt", "lte") else -5e-7)
                yield Condition(field.removeprefix("dag_run_"), cast(Comparison, comparison), bound)


@adding(dates=["logical_date", "run_after", "start_date", "end_date"], numbers=["duration"])
class Bounds(Bounded):
    pass


class CursorPaging(Paging):
    cursor: str | None = Field(None, description="Empty to start, and then each `next_cursor`. Nothing is counted.")

    def position(self, kind: str) -> int:
        """Returns the number in the cursor: the id to continue `after`, or how many entries to `skip`."""
        if not self.cursor:
            return 0
        if not (parts := _CURSOR.fullmatch(self.cursor)) or parts[1] != kind:
            raise UserError("That is not a cursor of this list in this order. Start with an empty one.")
        return int(parts[2])


def among(**wanted: Sequence[object] | None) -> Iterator[Condition]:
    return (Condition(field, "in", named) for field, named in wanted.items() if named)


def patterns(wanted: Paging, **fields: str) -> Iterator[Condition]:
    """Yields the conditions of NAME_pattern and NAME_prefix_pattern. `fields` maps each NAME to its column."""
    for name, field in fields.items():
        likes, prefixes = wanted.choices(name)
        yield from [Condition(field, "like", likes)] if likes else []
        yield from [Condition(field, "prefix", prefixes)] if prefixes else []


def named(name: str | None) -> list[str] | None:
    return None if name in (None, EVERY) else [str(name)]
