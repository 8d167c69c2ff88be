"""Asking the timetable of any DAG. A custom timetable is asked in a process that imports its file."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout import settings
from turnout.core import timetables
from turnout.core.graph import Timing
from turnout.core.records import DagFile
from turnout.processes import requests
from turnout.processes.dag_processes import DagProcessPool
from turnout.runner.ipc.protocol import AskTimetable, Planned


def ask(
    pool: DagProcessPool,
    timing: Timing,
    file: Callable[[], DagFile],
    work: AskTimetable,
    on_answer: Callable[[Planned], object],
) -> None:
    """`on_answer` is called once: at once for a schedule that the core knows, and otherwise from the loop."""
    if isinstance(timing.schedule, timetables.Custom):
        _ask_in_process(pool, replace(work, file=file()), on_answer)
    else:
        on_answer(_calculated(timing.schedule, work.window or timing.window, work))


def _calculated(schedule: timetables.Schedule, window: timetables.Window, work: AskTimetable) -> Planned:
    try:
        if work.manual_at is not None:
            return Planned(manual=timetables.manual_interval(schedule, work.manual_at))
        next_run = partial(timetables.next_run, schedule, window, now=time.time())
        return Planned(timetables.runs_ahead(next_run, work.last, work.most))
    except (OverflowError, ValueError) as error:
        return Planned(error=f"The schedule of {work.dag_id} cannot be followed: {error}. Check its dates.")


def _ask_in_process(pool: DagProcessPool, work: AskTimetable, on_answer: Callable[[Planned], object]) -> None:
    # Once for the import, and once for the timetable.
    seconds = 2 * settings.number("core", "dagbag_import_timeout")

    def on_done(reply: Planned | requests.NoReply) -> None:
        if isinstance(reply, Planned):
            on_answer(reply)
        elif reply.ending:
            on_answer(Planned(error=f"The process that asked the timetable of {work.dag_id} {reply.ending}."))
        else:
            on_answer(Planned(error=f"The timetable of {work.dag_id} gave no answer within {seconds:g} s."))

    requests.call(partial(pool.start_importing, work), pool.handle, Planned, seconds, on_done)
