"""Finding the runs at many logical dates at once."""

from collections.abc import Collection

from turnout.core.records import RunRecord
from turnout.store import runs
from turnout.store.db.database import Database

# For fewer dates, a query for each costs little, and the runs between them may be very many.
_FEW = 30


def find(db: Database, dag_id: str, dates: Collection[float]) -> dict[float, RunRecord]:
    """By each date that has a run. Of several at one date, it is the one that was made last."""
    if len(dates) <= _FEW:
        return {date: run for date in dates for run in runs.find(db, dag_id, at=date, limit=1)}
    between = runs.find(db, dag_id, since=min(dates) - 1, until=max(dates) + 1)
    by_date = {round(run.logical_date, 6): run for run in reversed(between)}
    return {date: run for date in dates if (run := by_date.get(round(date, 6)))}
