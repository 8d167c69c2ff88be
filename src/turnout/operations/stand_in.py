"""A process that a task starts when its scheduler has died, to have its questions answered all the same."""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.task_requests import ApiRequest
from turnout.core.topology import Topology
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.protocol import ApiResponse, TaskResult, Upward, decode_upward
from turnout.store import versions
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.task_api.handlers import JobAnswers
from turnout.task_api.xcom_cache import XComCache

T = TypeVar("T")

# What took the scheduler away may have been an outage of the database.
_PATIENCE_SECONDS = 600


def main(run: str, version_id: str, *task: str) -> None:
    @cache
    def answers() -> JobAnswers:
        db, instance = Database(), None
        if task:
            map_index, launch, try_number = map(int, task[1:])
            instance = TaskInstanceRecord(task_id=task[0], map_index=map_index, launch=launch, try_number=try_number)
        outputs = XComCache(db, int(run), Topology(versions.load(db, int(version_id)).graph))
        return JobAnswers(db, int(run), instance, outputs)

    def answer(message: Upward) -> object:
        assert isinstance(message, ApiRequest | TaskResult)
        return answers().state_after(message.outcome) if isinstance(message, TaskResult) else answers().answer(message)

    asker = Channel(sys.stdin.fileno(), decode_upward)
    with contextlib.suppress(Closed):
        while message := asker.receive():
            try:
                asker.send(ApiResponse(_patiently(partial(answer, message))))
            except UserError as refusal:
                asker.send(ApiResponse(error=str(refusal)))


def _patiently(attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(DatabaseUnavailable):
            return attempt()
        time.sleep(1)
    return attempt()


if __name__ == "__main__":
    main(*sys.argv[1:])
