"""A calendar of a DAG's runs, by their logical dates in the zone of the pages."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from turnout import settings
from turnout.core.states import RunState
from turnout.operations.runs import planned
from turnout.operations.runs.planned import PlannedRuns
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.history import day_counts

_MONTHS_BEFORE, _MONTHS = 2, 4
# The months around these, and those that they link to, are within the dates that a user may give.
_EARLIEST, _LATEST = (datetime(year, 1, 15, tzinfo=UTC).timestamp() for year in (1901, 8999))
_BY_URGENCY = ("failed", "flawed", "running", "queued", "success", "planned")


class Day(NamedTuple):
    date: date
    # The number of runs with each glyph, the most urgent first.
    counts: list[tuple[str, int]]


class Month(NamedTuple):
    first: date
    # Each week begins on Monday. None stands for a day of another month.
    weeks: list[list[Day | None]]


class Calendar(NamedTuple):
    months: list[Month]
    # None if they are not known.
    planned: PlannedRuns | None
    # The days to go to for the months before and after.
    earlier: date
    later: date
    today: date


def around(db: Database, dag_id: str, dag: DagRecord | None, moment: float) -> Calendar:
    zone = settings.timezone()
    now = datetime.now(zone)
    middle = datetime.fromtimestamp(min(max(moment, _EARLIEST), _LATEST), zone).date()
    firsts = [_first_of_month(middle, number - _MONTHS_BEFORE) for number in range(_MONTHS + 1)]
    dates = [firsts[0] + timedelta(number) for number in range((firsts[-1] - firsts[0]).days + 1)]
    midnights = [datetime.combine(each, time(), zone).timestamp() for each in dates]
    ahead: PlannedRuns | None = PlannedRuns([0] * len(dates))
    if dag and dag.is_active:
        ahead = planned.by_day(dag.timing.schedule, dag.timing.window, dag.last_interval, midnights, now.timestamp())
    by_state, days = day_counts.by_state(db, dag_id, midnights), []
    successes = sum(states[RunState.SUCCESS] for states in by_state)
    flawed = day_counts.successes_with_failed_tasks(db, dag_id, midnights, successes)
    for number, states in enumerate(by_state):
        counts = {state.value: count for state, count in states.items()}
        counts |= {"success": states[RunState.SUCCESS] - flawed[number], "flawed": flawed[number]}
        counts["planned"] = ahead.counts[number] if ahead else 0
        days.append(Day(dates[number], [(glyph, counts[glyph]) for glyph in _BY_URGENCY if counts.get(glyph, 0) > 0]))
    months = [_month([day for day in days if day.date.month == first.month]) for first in firsts[:-1]]
    earlier, later = (_first_of_month(middle, 1 + step) - timedelta(1) for step in (1 - _MONTHS, _MONTHS - 1))
    return Calendar(months, ahead, earlier, later, now.date())


def _first_of_month(day: date, months_later: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months_later, 12)
    return date(year, month + 1, 1)


def _month(days: list[Day]) -> Month:
    cells: list[Day | None] = [*[None] * days[0].date.weekday(), *days, *[None] * (6 - days[-1].date.weekday())]
    return Month(days[0].date, [cells[start : start + 7] for start in range(0, len(cells), 7)])
