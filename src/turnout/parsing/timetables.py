"""Asking the timetable of any DAG. One of the user's own is asked in a process that imports its file."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from turnout import settings
from turnout.core import timetables
from turnout.core.errors import process_ending
from turnout.core.graph import Timing
from turnout.core.records import DagFile
from turnout.processes.dag_processes import DagProcessPool, reply
from turnout.runner.ipc.protocol import AskTimetable, Planned, Upward


def ask(
    hosts: DagProcessPool,
    timing: Timing,
    file: Callable[[], DagFile],
    work: AskTimetable,
    on_answer: Callable[[Planned], object],
) -> None:
    """`on_answer` is called once: at once for a schedule that the core knows, and otherwise from the loop."""
    if isinstance(timing.schedule, timetables.Custom):
        _ask_in_process(hosts, replace(work, file=file()), on_answer)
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


def _ask_in_process(hosts: DagProcessPool, work: AskTimetable, on_answer: Callable[[Planned], object]) -> None:
    answers: list[Planned] = []
    # Once for the import, and once for the timetable.
    seconds = 2 * settings.number("core", "dagbag_import_timeout")

    def on_message(message: Upward) -> None:
        if isinstance(message, Planned):
            answers.append(message)
        else:
            reply(process, hosts.answer, message)

    def give_up() -> None:
        answers.append(Planned(error=f"The timetable of {work.dag_id} gave no answer within {seconds:g} s."))
        process.kill()

    def on_exit(status: int | None) -> None:
        if timer:
            timer.cancel()
        died = Planned(error=f"The process that asked the timetable of {work.dag_id} {process_ending(status)}.")
        on_answer(answers[0] if answers else died)

    process = hosts.base.fork()
    process.on_message, process.on_exit = on_message, on_exit
    process.send(work)
    timer = hosts.loop.call_later(seconds, give_up) if seconds > 0 else None
