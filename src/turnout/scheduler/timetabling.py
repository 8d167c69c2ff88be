"""Asking the timetable of any DAG. One of the user's own is asked in a process that imports its file."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from turnout import settings
from turnout.core import timetables
from turnout.core.errors import process_ending
from turnout.core.graph import Timing
from turnout.core.records import DagFile
from turnout.runner.protocol import AskTimetable, Planned, Upward
from turnout.scheduler.hosts import Hosts, reply


def ask(
    hosts: Hosts,
    timing: Timing,
    file: Callable[[], DagFile],
    work: AskTimetable,
    on_answer: Callable[[Planned], object],
) -> None:
    """`on_answer` is called once: at once for a schedule that the core knows, and otherwise from the loop."""
    schedule, window = timing.schedule, work.window or timing.window
    if isinstance(schedule, timetables.Custom):
        _ask_in_process(hosts, replace(work, file=file()), on_answer)
    elif work.manual_at is not None:
        on_answer(Planned(manual=timetables.manual_interval(schedule, work.manual_at)))
    else:
        now = time.time()
        plans = timetables.runs_ahead(
            lambda last: timetables.next_run(schedule, window, last, now), work.last, work.most
        )
        on_answer(Planned(plans))


def _ask_in_process(hosts: Hosts, work: AskTimetable, on_answer: Callable[[Planned], object]) -> None:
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
