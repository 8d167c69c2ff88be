"""The runs that a page shows. Its address names the last of them, so a link keeps its meaning as runs are added."""

import datetime as dt
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request

from turnout.core.errors import UserError
from turnout.core.records import RunRecord
from turnout.store.db.database import Database
from turnout.store.history import run_order
from turnout.store.history.run_order import Position
from turnout.web import values
from turnout.web.pages import links
from turnout.web.pages.render import Number

_HIGHEST_ID = 2**63 - 1


class End(NamedTuple):
    """Where the address has the runs end. With neither, they end with the latest."""

    position: Position | None
    # The id of the run after the last, as older links have it.
    before: int


class RunWindow(NamedTuple):
    # Earliest first.
    runs: list[RunRecord]
    # The addresses of the other windows, if there are runs for them.
    older: str | None
    newer: str | None
    latest: str | None


async def _end(
    upto: Annotated[str, Query(pattern=r"^(-?[0-9]{1,12}(\.[0-9]{1,20})?(e-[0-9]{1,3})?_[0-9]{1,18})?$")] = "",
    date: str = "",
    time: str = "",
    before: Number = 0,
) -> End:
    if upto:
        logical_date, _, run = upto.partition("_")
        return End(Position(float(logical_date), int(run)), 0)
    return End(Position(_last_moment(date, time), _HIGHEST_ID) if date else None, before)


Wanted = Annotated[End, Depends(_end)]


def of(request: Request, db: Database, dag_id: str, end: End, size: int, state: str = "") -> RunWindow:
    last = end.position
    if not last and end.before and (following := run_order.made_by(db, dag_id, end.before)):
        last = following.just_before()
    earlier = run_order.up_to(db, dag_id, last, size + 1, state)
    later = run_order.after(db, dag_id, last, size + 1, state) if last else []
    return RunWindow(
        earlier[:size][::-1],
        link(request, Position.of(earlier[size])) if earlier[size:] else None,
        link(request, Position.of(later[size - 1]) if later[size:] else None) if later else None,
        link(request, None) if last else None,
    )


def link(request: Request, last: Position | None, **changes: object) -> str:
    upto = last and f"{last.logical_date!r}".removesuffix(".0") + f"_{last.id}"
    return links.here(request, **{"upto": upto, "date": None, "time": None, "before": None} | changes)


def _last_moment(date: str, time: str) -> float:
    """The end of that minute or, without a time, of that day."""
    try:
        day, clock = dt.date.fromisoformat(date), dt.time.fromisoformat(time or "23:59")
    except ValueError:
        raise UserError("Write a date as 2026-02-14, and a time as 14:02.") from None
    return values.checked_date(dt.datetime.combine(day, clock.replace(second=59, microsecond=999_999))).timestamp()
