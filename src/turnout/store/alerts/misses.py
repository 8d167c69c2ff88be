"""The deadlines that were missed."""

from collections.abc import Iterable

from msgspec import structs
from sqlalchemy import ColumnElement, select

from turnout.core.deadlines import MissedDeadline
from turnout.store.db.database import Database
from turnout.store.tables import missed_deadlines as missed

_SELECT = select(*(missed.c[name] for name in MissedDeadline.__struct_fields__)).order_by(missed.c.id)


def add(db: Database, run: int, misses: Iterable[MissedDeadline], owner: str) -> list[MissedDeadline]:
    """Stores and returns those that the run has not missed before. Call it in a transaction."""
    known = {(each.task_id, each.alert) for each in of_run(db, run)}
    new = [each for each in misses if (each.task_id, each.alert) not in known]
    if rows := [structs.asdict(each) | {"owner": owner} for each in new]:
        db.execute(missed.insert(), [{name: row[name] for name in row if name != "id"} for row in rows])
    return new


def of_run(db: Database, run: int) -> list[MissedDeadline]:
    return _find(db, missed.c.run == run)


def awaiting_callbacks(db: Database, owner: str) -> list[tuple[int, int | None]]:
    """The run and the alert of each. A run's missed slas share their callbacks, and so come as one, with no alert."""
    query = select(missed.c.run, missed.c.alert).where(missed.c.owner == owner).distinct().order_by(missed.c.run)
    return [(run, alert) for run, alert in db.execute(query)]


def claim(db: Database, owner: str, run: int, alert: int | None) -> list[MissedDeadline]:
    """Returns those whose callbacks nobody has started, which the caller must now do. Call it in a transaction."""
    is_open = missed.c.run == run, missed.c.alert == alert, missed.c.owner == owner
    found = _find(db, *is_open)
    db.execute(missed.update().where(*is_open).values(owner=None))
    return found


def hand_over(db: Database, run: int, owner: str) -> None:
    db.execute(missed.update().where(missed.c.run == run, missed.c.owner != owner).values(owner=owner))


def _find(db: Database, *conditions: ColumnElement[bool]) -> list[MissedDeadline]:
    return [MissedDeadline(**row) for row in db.execute(_SELECT.where(*conditions)).mappings()]
