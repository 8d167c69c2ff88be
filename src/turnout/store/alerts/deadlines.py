"""The deadlines of runs that are yet to fall due."""

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, func, select

from turnout.core.deadlines import Timers, next_due
from turnout.core.states import RunState
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import deadlines, runs


class RunDeadlines(Struct, frozen=True):
    run: int
    owner: str
    version_id: int
    not_before: float
    timers: Timers

    @property
    def errors(self) -> list[str]:
        return [each.error for each in self.timers if each.error]

    @property
    def alerts_needing_code(self) -> tuple[int, ...]:
        return tuple(each.alert for each in self.timers if each.needs_code and each.alert is not None)


_PUT = upsert(deadlines)
_SELECT = select(*(deadlines.c[name] for name in RunDeadlines.__struct_fields__))


def put(db: Database, row: RunDeadlines) -> None:
    """Deletes the row if it has no timers left."""
    if row.timers:
        derived = {"due_at": next_due(row.timers), "needs_code": bool(row.alerts_needing_code)}
        db.execute(_PUT, structs.asdict(row) | derived)
    else:
        db.execute(deadlines.delete().where(deadlines.c.run == row.run))


def get(db: Database, run: int) -> RunDeadlines | None:
    row = db.execute(_SELECT.where(deadlines.c.run == run)).first()
    return RunDeadlines(*row) if row else None


def due(db: Database, owner: str, by: float, most: int) -> list[RunDeadlines]:
    query = _SELECT.where(_of(owner), deadlines.c.due_at <= by).order_by(deadlines.c.due_at).limit(most)
    return [RunDeadlines(*row) for row in db.execute(query)]


def first_due(db: Database, owner: str, after: float | None = None) -> float | None:
    query = select(func.min(deadlines.c.due_at)).where(_of(owner))
    return db.execute(query if after is None else query.where(deadlines.c.due_at > after)).scalar()


def versions_at_risk(db: Database, owner: str, by: float, most: int) -> list[int]:
    """Those of the runs that have not succeeded, and have a deadline by then. The most urgent comes first."""
    query = select(runs.c.version_id).join(deadlines, deadlines.c.run == runs.c.id).group_by(runs.c.version_id)
    is_at_risk = _of(owner), deadlines.c.due_at <= by, runs.c.state != RunState.SUCCESS
    return list(db.execute(query.where(*is_at_risk).order_by(func.min(deadlines.c.due_at)).limit(most)).scalars())


def runs_needing_code(db: Database, owner: str) -> list[int]:
    return list(db.execute(select(deadlines.c.run).where(_of(owner), deadlines.c.needs_code)).scalars())


def drop(db: Database, owner: str, run: int) -> None:
    db.execute(deadlines.delete().where(_of(owner), deadlines.c.run == run))


def _of(owner: str) -> ColumnElement[bool]:
    return deadlines.c.owner == owner
