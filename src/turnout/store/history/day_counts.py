"""How many runs a DAG has on each day, by their states."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from sqlalchemy import Double, Integer, cast, func, literal, select

from turnout.core.states import RunState
from turnout.store.db.database import Database
from turnout.store.tables import IS_FAILED_TASK, runs, tasks

# With more runs, reading the index of all failed tasks is quicker than looking into each run.
_MOST_LOOKED_INTO = 5000


def by_state(db: Database, dag_id: str, midnights: Sequence[float]) -> list[Counter[RunState]]:
    """Counts the runs whose logical dates lie between each two of these times."""
    counts: list[Counter[RunState]] = []
    # A day on which the clocks change has another length.
    for seconds, alike in itertools.groupby(itertools.pairwise(midnights), lambda day: day[1] - day[0]):
        days = list(alike)
        counts += _of_equal_days(db, dag_id, days[0][0], seconds, len(days))
    return counts


def successes_with_failed_tasks(db: Database, dag_id: str, midnights: Sequence[float], successes: int) -> Counter[int]:
    """Counts them by the position of their day. `successes` is how many successful runs these days have."""
    is_within = runs.c.dag_id == dag_id, runs.c.logical_date >= midnights[0], runs.c.logical_date < midnights[-1]
    failed = select(tasks.c.run).where(IS_FAILED_TASK)
    has_failure = (
        runs.c.id.in_(failed) if successes > _MOST_LOOKED_INTO else failed.where(tasks.c.run == runs.c.id).exists()
    )
    query = select(runs.c.logical_date).where(*is_within, runs.c.state == RunState.SUCCESS, has_failure)
    return Counter(bisect.bisect_right(midnights, date) - 1 for date in db.execute(query).scalars())


def _of_equal_days(db: Database, dag_id: str, first: float, seconds: float, count: int) -> Iterator[Counter[RunState]]:
    """Each count reads one range of an index, which is far quicker than grouping the runs."""
    days = select(cast(literal(0), Integer).label("number")).cte(recursive=True)
    days = days.union_all(select(days.c.number + 1).where(days.c.number < count - 1))
    start, date = literal(first, Double) + days.c.number * literal(seconds, Double), runs.c.logical_date
    of_day = select(func.count()).where(runs.c.dag_id == dag_id, date >= start, date < start + seconds)
    columns = [of_day.where(runs.c.state == state).correlate(days).scalar_subquery() for state in RunState]
    for row in db.execute(select(*columns).select_from(days).order_by(days.c.number)).all():
        yield +Counter(dict(zip(RunState, row, strict=True)))
