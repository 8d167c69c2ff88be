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
from turnout.processes.process import Process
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
        pool.timetable_calls.add(_Call(pool, replace(work, file=file()), on_answer), work.dag_id)
    else:
        on_answer(calculated(timing.schedule, work.window or timing.window, work))


def calculated(schedule: timetables.Schedule, window: timetables.Window, work: AskTimetable) -> Planned:
    try:
        if work.manual_at is not None:
            return Planned(manual=timetables.manual_interval(schedule, work.manual_at))
        next_run = partial(timetables.next_run, schedule, window, now=work.due_by or time.time())
        return Planned(timetables.runs_ahead(next_run, work.last, work.most, work.due_by))
    except (OverflowError, ValueError) as error:
        return Planned(error=f"The schedule of {work.dag_id} cannot be followed: {error}. Check its dates.")


class _Call:
    """One question to a custom timetable, in a process that imports its file."""

    def __init__(self, pool: DagProcessPool, work: AskTimetable, on_answer: Callable[[Planned], object]) -> None:
        self._pool, self._work, self._on_answer = pool, work, on_answer
        # Once for the import, and once for the timetable.
        self._seconds = 2 * settings.number("core", "dagbag_import_timeout")

    @property
    def is_computing(self) -> bool:
        return self._process.is_computing

    def begin(self) -> None:
        start = partial(self._pool.start_importing, self._work)
        self._process: Process = requests.call(start, self._pool.handle, Planned, self._seconds, self._on_done)

    def abort(self) -> None:
        self._process.discard()

    def _on_done(self, reply: Planned | requests.NoReply) -> None:
        queue, dag_id = self._pool.timetable_calls, self._work.dag_id
        if isinstance(reply, Planned):
            queue.remove(self)
            self._on_answer(reply)
        elif reply.ending:
            queue.remove(self)
            self._on_answer(Planned(error=f"The process that asked the timetable of {dag_id} {reply.ending}."))
        elif not queue.retry(self):
            queue.remove(self, timed_out=True)
            self._on_answer(Planned(error=f"The timetable of {dag_id} gave no answer within {self._seconds:g} s."))
