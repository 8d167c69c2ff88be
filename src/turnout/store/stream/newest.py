"""Whether anything has happened that is no change of state."""

from sqlalchemy import func, select

from turnout.store.db.database import Database
from turnout.store.tables import actions, asset_events, missed_deadlines, problems

_IDS = select(
    *(select(func.max(each.c.id)).scalar_subquery() for each in (actions, asset_events, missed_deadlines, problems))
)


def ids(db: Database) -> tuple[int | None, ...]:
    return tuple(db.execute(_IDS).one())
