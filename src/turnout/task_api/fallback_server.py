"""A process that a task starts when its scheduler has died, or for a large XCom. It uses the database itself."""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import cache, partial

from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.task_requests import ApiRequest, SlowRequest
from turnout.core.topology import Topology
from turnout.processes.requests import RETRY_SECONDS, NotYet
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.protocol import (
    PROTOCOL,
    ApiResponse,
    Hello,
    Imported,
    TaskResult,
    Upward,
    decode_upward,
    mismatch,
)
from turnout.store import versions
from turnout.store.db.database import Database
from turnout.task_api import handlers
from turnout.task_api.detached import DetachedTry
from turnout.task_api.xcom_cache import XComCache

# The scheduler may have died of an outage of the database, which the task then waits out.
_RETRY_FOR_SECONDS = 600


def serve(handle_slow: Callable[[Database, SlowRequest], object], run: str, version_id: str, *task: str) -> None:
    """`task` is the task's id, map index, launch and try number. A run's callback has none."""

    @cache
    def connect() -> DetachedTry:
        db, instance = Database(), None
        if task:
            map_index, launch, try_number = map(int, task[1:])
            instance = TaskInstanceRecord(task_id=task[0], map_index=map_index, launch=launch, try_number=try_number)
        xcom_cache = XComCache(db, int(run), Topology(versions.load(db, int(version_id)).graph))
        return DetachedTry(handlers.for_database(db, partial(handle_slow, db)), db, xcom_cache, instance)

    def respond(message: Upward) -> ApiResponse:
        assert isinstance(message, ApiRequest | TaskResult)
        deadline = time.monotonic() + _RETRY_FOR_SECONDS
        while True:
            try:
                api = connect()
                return ApiResponse(
                    api.prepare_callback(message) if isinstance(message, TaskResult) else api.handle(message)
                )
            except NotYet as wait:
                time.sleep(wait.seconds)
            except UserError as error:
                if not error.is_transient or time.monotonic() > deadline:
                    return ApiResponse(error=str(error))
                time.sleep(RETRY_SECONDS)

    channel, problem = Channel(sys.stdin.fileno(), decode_upward), None
    with contextlib.suppress(Closed):
        while message := channel.receive():
            if isinstance(message, Hello):
                problem = mismatch(running=message.protocol, installed=PROTOCOL)
            elif not isinstance(message, Imported):
                channel.send(ApiResponse(error=problem) if problem else respond(message))
