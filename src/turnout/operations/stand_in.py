"""A process that a task starts when its scheduler has died, to have its questions answered all the same."""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from turnout.core.errors import Refusal
from turnout.core.events import Instance
from turnout.core.questions import Question
from turnout.core.topology import Topology
from turnout.operations.answering import JobAnswers
from turnout.runner.channel import Channel, Closed
from turnout.runner.protocol import Answer, Report, Upward, decode_upward
from turnout.scheduler.outputs import Outputs
from turnout.store import versions
from turnout.store.database import Database, DatabaseTrouble

T = TypeVar("T")

# What took the scheduler away may have been an outage of the database.
_PATIENCE_SECONDS = 600


def main(run: str, version_id: str, *task: str) -> None:
    @cache
    def answers() -> JobAnswers:
        db, instance = Database(), None
        if task:
            map_index, launch, try_number = map(int, task[1:])
            instance = Instance(task_id=task[0], map_index=map_index, launch=launch, try_number=try_number)
        outputs = Outputs(db, int(run), Topology(versions.load(db, int(version_id)).graph))
        return JobAnswers(db, int(run), instance, outputs)

    def answer(message: Upward) -> object:
        assert isinstance(message, Question | Report)
        return answers().state_after(message.outcome) if isinstance(message, Report) else answers().answer(message)

    asker = Channel(sys.stdin.fileno(), decode_upward)
    with contextlib.suppress(Closed):
        while message := asker.receive():
            try:
                asker.send(Answer(_patiently(partial(answer, message))))
            except Refusal as refusal:
                asker.send(Answer(error=str(refusal)))


def _patiently(attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(DatabaseTrouble):
            return attempt()
        time.sleep(1)
    return attempt()


if __name__ == "__main__":
    main(*sys.argv[1:])
