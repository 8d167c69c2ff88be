"""The runs that a DAG's schedule will make. No DAG file is imported."""

import time
from typing import NamedTuple

from turnout.core import timetables
from turnout.store.dags import DagRecord

# This is two months of an hourly schedule.
_MOST = 1500


class PlannedRuns(NamedTuple):
    logical_dates: list[float]
    # Whether there are more, after the last of these.
    is_cut: bool = False
    # Whether only the DAG's own code could tell.
    is_unknown: bool = False


def until(dag: DagRecord, end: float) -> PlannedRuns:
    """Those with a logical date before `end`, as if the DAG were not paused."""
    schedule, window, last, now = dag.timing.schedule, dag.timing.window, dag.last_interval, time.time()
    if not dag.is_active or isinstance(schedule, timetables.Continuous):
        return PlannedRuns([])
    if isinstance(schedule, timetables.Custom):
        return PlannedRuns([], is_unknown=True)
    dates: list[float] = []
    while (plan := timetables.next_run(schedule, window, last, now)) and plan.interval.start < end:
        if len(dates) == _MOST:
            return PlannedRuns(dates, is_cut=True)
        dates.append(plan.interval.start)
        # Once the first is made, none is missed, and looking for the latest due one again would be wasted.
        last, window = plan.interval, timetables.Window(None, window.end, catchup=True)
    return PlannedRuns(dates)
