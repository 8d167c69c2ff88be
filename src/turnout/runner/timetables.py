"""Calls a custom timetable, which only a process that has imported its DAG file can do."""

from functools import partial

from turnout.core.timetables import runs_ahead
from turnout.runner.ipc.protocol import AskTimetable, Planned
from turnout.runner.loader import Dags
from turnout.sdk.runtime import tracebacks
from turnout.sdk.timetables import dag_schedule


def plan(work: AskTimetable, dags: Dags) -> Planned:
    if work.dag_id not in dags:
        return Planned(error=f"The file no longer defines the DAG {work.dag_id}.")
    dag = dags[work.dag_id].dag
    try:
        if work.manual_at is not None:
            return Planned(manual=dag_schedule.manual_interval(dag, work.manual_at))
        next_run = partial(dag_schedule.next_run, dag, between=work.window)
        return Planned(runs_ahead(next_run, work.last, work.most, work.due_by))
    except Exception as error:
        words = f"The timetable of {work.dag_id} failed with {type(error).__name__}."
        return Planned(error=f"{words}\n{tracebacks.formatted(error)}")
