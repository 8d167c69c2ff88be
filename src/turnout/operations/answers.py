"""Having user code answer one question, in a process of its source's interpreter."""

from functools import partial
from typing import Any

from turnout import interpreters
from turnout.core.errors import UserError
from turnout.operations.workspace import Workspace
from turnout.processes import requests
from turnout.processes.requests import Handle, NoReply
from turnout.runner.ipc.protocol import Answered, AskPreview, LookUp, TaskTest


def ask(
    workspace: Workspace, work: AskPreview | LookUp | TaskTest, doing: str, handle: Handle, seconds: float = 0
) -> Any:
    """`doing` completes "the process that was ...", and `handle` answers the process's own requests."""
    replies: list[Answered | NoReply] = []
    pool = workspace.dag_processes
    interpreters.check(pool.source_of(work.file).interpreter)
    start = partial(pool.start_importing, work)
    process = requests.call(start, handle, Answered, seconds, replies.append)
    try:
        while not replies:
            workspace.loop.wait()
    finally:
        process.discard()
    if isinstance(reply := replies[0], NoReply):
        raise UserError(f"The process that was {doing} {reply.ending or f'gave no answer within {seconds:g} s'}.")
    if reply.error is not None:
        raise UserError(reply.error)
    return reply.value
