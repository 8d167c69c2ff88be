"""Comparing a DAG's next run with the one that Airflow has stored, which Airflow may have worked out long ago."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnout.core import timetables
from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.core.timetables import Continuous, Custom, DeltaIntervals, DeltaTrigger, Interval, Plan, Window
from turnout.operations.dags.timetables import evaluate
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.serialized_dags import is_active
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import AskTimetable

_DAY = 86400
# Enough for the difference between two machines' clocks.
_SLACK_SECONDS = 60
_AUTOMATED = "run_type IN ('scheduled', 'backfill')"


class _DagRow(Struct, array_like=True):
    dag_id: str
    max_active_runs: int | None
    parsed_at: float | None
    start: float | None
    end: float | None
    run_after: float | None


class StoredNextRun(NamedTuple):
    plan: Plan | None
    # The intervals that it may follow: that of the latest automated run, and that of the latest one before `plan`.
    lasts: tuple[Interval | None, ...]
    parsed_at: float
    # At max_active_runs, Airflow 2 leaves the stored run as it was.
    is_frozen: bool


class Comparison(NamedTuple):
    theirs: Plan | None
    ours: Plan | None
    # None if Airflow's is too old to tell.
    agrees: bool | None


def stored(airflow: Installation) -> dict[str, StoredNextRun]:
    date = "logical_date" if airflow.major == 3 else "execution_date"

    def latest(condition: str) -> dict[str, Interval]:
        query = (
            f"SELECT r.dag_id, COALESCE(r.data_interval_start, r.{date}) AS start_at, r.data_interval_end AS end_at "
            f"FROM dag_run r JOIN (SELECT a.dag_id, MAX(a.{date}) AS latest FROM dag_run a JOIN dag d ON d.dag_id = "
            f"a.dag_id WHERE {_AUTOMATED} {condition} GROUP BY a.dag_id) m ON m.dag_id = r.dag_id AND m.latest = "
            f"r.{date} WHERE {_AUTOMATED}"
        )
        rows = airflow.stream(tuple[str, float, float | None], query)
        return {dag_id: Interval(start, end or start) for dag_id, start, end in rows}

    last, last_before = latest(""), latest(f"AND a.{date} < d.next_dagrun")
    query = "SELECT dag_id, COUNT(*) FROM dag_run WHERE state IN ('queued', 'running') GROUP BY dag_id"
    unfinished = dict(airflow.stream(tuple[str, int], query))
    query = (
        "SELECT dag_id, max_active_runs, last_parsed_time AS parsed_at, next_dagrun_data_interval_start AS start_at, "
        "next_dagrun_data_interval_end AS end_at, next_dagrun_create_after AS due_at "
        f"FROM dag d WHERE {is_active(airflow, 'd')}"
    )
    found = {}
    for row in airflow.stream(_DagRow, query):
        plan, lasts = None, [last.get(row.dag_id)]
        is_frozen = row.max_active_runs is not None and unfinished.get(row.dag_id, 0) >= row.max_active_runs
        if row.start is not None and row.end is not None:
            plan = Plan(Interval(row.start, row.end), row.run_after or row.end)
            lasts.append(last_before.get(row.dag_id))
            is_frozen |= row.run_after is None
        found[row.dag_id] = StoredNextRun(plan, tuple(dict.fromkeys(lasts)), row.parsed_at or 0, is_frozen)
    return found


def compare(
    workspace: Workspace, graph: Graph, file: DagFile, theirs: StoredNextRun, start: float | None
) -> Comparison:
    """`start` is the DAG's start_date as Airflow stored it. Raises a UserError if the timetable fails."""

    def ask(last: Interval | None, window: Window) -> Plan | None:
        work = AskTimetable(dag_id=graph.dag_id, last=last, window=window)
        return next(iter(evaluate(workspace, graph, file, work).plans), None)

    now, window = time.time(), graph.window
    ours = ask(theirs.lasts[0], window)
    if _are_same(ours, theirs.plan):
        return Comparison(theirs.plan, ours, True)
    shift = 0 if start is None or window.start is None else max(window.start - start, 0)
    # A date that someone wrote, or a change of time zone, has whole minutes. `now()` has not.
    starts_now = bool(shift % 60)
    if starts_now or _is_days_ago(shift, now - theirs.parsed_at):
        window = replace(window, start=start)
    is_custom = isinstance(graph.schedule, Custom)
    earlier = (ask(last, window) for last in theirs.lasts) if is_custom else _as_of_then(graph, window, theirs, now)
    if any(_are_same(each, theirs.plan) for each in earlier) or _differs_only_by_clock(graph, ours, theirs.plan, now):
        return Comparison(theirs.plan, ours, True)
    # A custom timetable reads the clock itself, so it cannot be asked as of an earlier time.
    is_overdue = is_custom and theirs.plan and theirs.plan.run_after < now
    is_unknown = theirs.is_frozen or starts_now or (is_overdue and not window.catchup)
    return Comparison(theirs.plan, ours, None if is_unknown else False)


def _as_of_then(graph: Graph, window: Window, theirs: StoredNextRun, now: float) -> Iterator[Plan | None]:
    """Without catchup, the answer depends on when it is asked. Airflow asked at its last parse, or since."""
    moments = [now, theirs.parsed_at]
    if theirs.plan and (theirs.is_frozen or theirs.plan.run_after >= theirs.parsed_at - _SLACK_SECONDS):
        moments.append(theirs.plan.run_after)
    for moment in moments:
        for last in theirs.lasts:
            yield timetables.next_run(graph.schedule, window, last, moment)


def _differs_only_by_clock(graph: Graph, ours: Plan | None, theirs: Plan | None, now: float) -> bool:
    """These schedules have no fixed ticks: a run that is due is placed by the moment at which it is made."""
    if not (ours and theirs):
        return False
    if isinstance(graph.schedule, DeltaIntervals | DeltaTrigger) and not graph.window.catchup:
        lengths = [each.interval.end - each.interval.start for each in (ours, theirs)]
        is_as_long = abs(lengths[0] - lengths[1]) < 1 or not graph.schedule.every.fixed_length
        return is_as_long and max(ours.run_after, theirs.run_after) <= now + _SLACK_SECONDS
    return isinstance(graph.schedule, Continuous)


def _is_days_ago(shift: float, seconds_passed: float) -> bool:
    """Whether the start_date has moved by no more than the clock has, as one does that is counted back from today."""
    return 0 < shift <= seconds_passed + (_DAY if shift % _DAY == 0 else _SLACK_SECONDS)


def _are_same(ours: Plan | None, theirs: Plan | None) -> bool:
    if not (ours and theirs):
        return ours is theirs
    pairs = zip((*ours.interval, ours.run_after), (*theirs.interval, theirs.run_after), strict=True)
    return all(abs(one - other) < 1 for one, other in pairs)
