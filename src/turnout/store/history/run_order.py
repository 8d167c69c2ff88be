"""Stepping through a DAG's runs in the order of their logical dates."""

from typing import Any, NamedTuple

from sqlalchemy import Select, select

from turnout.core.records import RunRecord
from turnout.store.db.database import Database
from turnout.store.tables import runs


class Position(NamedTuple):
    """A place in the order. Runs with the same date go by their ids."""

    logical_date: float
    id: int

    @classmethod
    def of(cls, run: RunRecord) -> "Position":
        return cls(run.logical_date, run.id)

    def just_before(self) -> "Position":
        return self._replace(id=self.id - 1)


def up_to(db: Database, dag_id: str, last: Position | None, most: int, state: str = "") -> list[RunRecord]:
    """The runs at or before a position, latest first."""
    date, query = runs.c.logical_date, _of_dag(dag_id, state)
    if last:
        query = query.where(date <= last.logical_date, (date < last.logical_date) | (runs.c.id <= last.id))
    return _records(db, query.order_by(date.desc(), runs.c.id.desc()).limit(most))


def after(db: Database, dag_id: str, first: Position, most: int, state: str = "") -> list[RunRecord]:
    """The runs after a position, earliest first."""
    date, query = runs.c.logical_date, _of_dag(dag_id, state)
    query = query.where(date >= first.logical_date, (date > first.logical_date) | (runs.c.id > first.id))
    return _records(db, query.order_by(date, runs.c.id).limit(most))


def latest(db: Database, dag_id: str) -> RunRecord | None:
    return next(iter(up_to(db, dag_id, None, 1)), None)


def neighbours(db: Database, run: RunRecord) -> tuple[RunRecord | None, RunRecord | None]:
    """The run before, and the run after."""
    own = Position.of(run)
    earlier, later = up_to(db, run.dag_id, own.just_before(), 1), after(db, run.dag_id, own, 1)
    return next(iter(earlier), None), next(iter(later), None)


def at_offset(db: Database, dag_id: str, offset: int, state: str = "") -> Position | None:
    """The position of the run that has this many after it."""
    query = _of_dag(dag_id, state).order_by(runs.c.logical_date.desc(), runs.c.id.desc())
    return next(map(Position.of, _records(db, query.offset(offset).limit(1))), None)


def made_by(db: Database, dag_id: str, run: int) -> Position | None:
    """The position of the run with this id or, if it has been deleted, of the one that was made before it."""
    query = _of_dag(dag_id, "").where(runs.c.id <= run).order_by(runs.c.id.desc()).limit(1)
    return next((Position(each.logical_date, run) for each in _records(db, query)), None)


def _of_dag(dag_id: str, state: str) -> Select[Any]:
    return select(runs).where(runs.c.dag_id == dag_id, *[runs.c.state == state] * bool(state))


def _records(db: Database, query: Select[Any]) -> list[RunRecord]:
    return [RunRecord(**row) for row in db.execute(query).mappings()]
