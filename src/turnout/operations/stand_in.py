"""A process that a task starts when its scheduler has died, to have its questions answered all the same."""

import contextlib
import sys

from turnout.core.errors import Refusal
from turnout.core.questions import Question
from turnout.core.states import TaskKey
from turnout.operations.answering import JobAnswers
from turnout.runner.channel import Channel, Closed
from turnout.runner.protocol import UPWARD, Answer, Report
from turnout.store.database import Database


def main(run: str, task_id: str | None = None, map_index: str = "-1", launch: str = "0") -> None:
    task = Channel(sys.stdin.fileno(), UPWARD)
    with Database() as db, contextlib.suppress(Closed):
        answers = JobAnswers(db, int(run), TaskKey(task_id, int(map_index)) if task_id else None, int(launch))
        while message := task.receive():
            assert isinstance(message, Question | Report)
            try:
                value = answers.state_after(message.outcome) if isinstance(message, Report) else answers.answer(message)
                task.send(Answer(value))
            except Refusal as refusal:
                task.send(Answer(error=str(refusal)))


if __name__ == "__main__":
    main(*sys.argv[1:])
