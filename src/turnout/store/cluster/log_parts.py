"""Logs that are not only on this machine. A segment is what one process wrote, and it arrives in parts."""

from collections.abc import Set
from typing import NamedTuple

from sqlalchemy import LargeBinary, bindparam, func, select

from turnout.core.states import RunState
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import log_parts, runs


class Part(NamedTuple):
    segment: str
    position: int
    size: int
    # Its name in the remote log folder, once it has moved there.
    remote: str | None


_GIVEN = ("name", "segment", "position", "size", "data", "remote")
# Nothing, if the run has been deleted meanwhile.
_PUT = upsert(log_parts, on=("segment", "position")).from_select(
    ["run", *_GIVEN],
    select(runs.c.id, *(bindparam(f"its_{name}", type_=log_parts.c[name].type) for name in _GIVEN)).where(
        runs.c.id == bindparam("its_run")
    ),
)


def put(db: Database, run: int, name: str, segment: str, position: int, data: bytes) -> None:
    """Putting the same position again replaces it, so a write that may have failed can be repeated."""
    _put(db, run=run, name=name, segment=segment, position=position, size=len(data), data=data, remote=None)


def moved(db: Database, run: int, name: str, segment: str, remote: str, size: int) -> None:
    """The whole segment is now in the remote folder. Call it in a transaction."""
    db.execute(log_parts.delete().where(log_parts.c.segment == segment, log_parts.c.position > 0))
    _put(db, run=run, name=name, segment=segment, position=0, size=size, data=None, remote=remote)


def _put(db: Database, **row: object) -> None:
    db.write(_PUT, {f"its_{column}": value for column, value in row.items()})


def size_of(db: Database, segment: str) -> int:
    query = select(func.max(log_parts.c.position + log_parts.c.size)).where(log_parts.c.segment == segment)
    return int(db.execute(query).scalar() or 0)


def ended_runs(db: Database, among: Set[int]) -> Set[int]:
    """Those that write no more logs: they have ended and their callbacks have run, or they have been deleted."""
    if not among:
        return among
    goes_on = runs.c.owner.is_not(None) | runs.c.state.in_([state for state in RunState if not state.finished])
    return among - set(db.execute(select(runs.c.id).where(runs.c.id.in_(among), goes_on)).scalars())


def of_log(db: Database, run: int, name: str) -> list[Part]:
    query = select(*(log_parts.c[name] for name in Part._fields)).where(
        log_parts.c.run == run, log_parts.c.name == name
    )
    parts = [Part(*row) for row in db.execute(query.order_by(log_parts.c.id))]
    # Each segment whole, so that offsets stay the same when it moves.
    order = {segment: rank for rank, segment in enumerate(dict.fromkeys(part.segment for part in parts))}
    return sorted(parts, key=lambda part: (order[part.segment], part.position))


def data(db: Database, part: Part, start: int, size: int) -> bytes | None:
    """None if it has moved."""
    is_it = log_parts.c.segment == part.segment, log_parts.c.position == part.position
    piece = func.substr(log_parts.c.data, start + 1, size, type_=LargeBinary)
    return db.execute(select(piece).where(*is_it)).scalar()
