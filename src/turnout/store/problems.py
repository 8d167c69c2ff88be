"""What each scheduler has found to be holding DAGs up, for `why` and the health check."""

from collections.abc import Callable, Collection

from sqlalchemy import select

from turnout.core.problems import Problem
from turnout.store.db.database import Database
from turnout.store.tables import problems


def replace(db: Database, owner: str, current: Collection[Problem], is_alive: Callable[[str], bool]) -> None:
    """Also deletes the rows of schedulers that have ended."""
    others = db.execute(select(problems.c.owner).distinct()).scalars().all()
    gone = [owner, *(other for other in others if other != owner and not is_alive(other))]
    with db.transaction():
        db.execute(problems.delete().where(problems.c.owner.in_(gone)))
        if current:
            db.execute(problems.insert(), [each._asdict() | {"owner": owner} for each in current])


def find(db: Database, is_alive: Callable[[str], bool], dag_id: str | None = None) -> list[Problem]:
    """Those of living schedulers, in order of DAG."""
    query = select(problems.c.owner, problems.c.dag_id, problems.c.kind, problems.c.message)
    rows = db.execute(query if dag_id is None else query.where(problems.c.dag_id == dag_id)).all()
    living = set(filter(is_alive, {row.owner for row in rows}))
    return sorted({Problem(*row[1:]) for row in rows if row.owner in living})
