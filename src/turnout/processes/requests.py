"""Responding to the requests that user code sends from a child process."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeVar

from turnout.core.errors import UserError, process_ending
from turnout.core.task_requests import ApiRequest
from turnout.processes.process import OnExit, OnMessage, Process
from turnout.runner.ipc.protocol import ApiResponse, Upward

# Returns the response's value or, if that takes long, a Future of it.
Handle = Callable[[ApiRequest], object]
Reply = TypeVar("Reply")

RETRY_SECONDS = 1.0


class NotYet(Exception):
    """Raised by a handler that is to be called again: after this many seconds, and after the next commit."""

    def __init__(self, seconds: float = 0.0) -> None:
        self.seconds = seconds


class NoReply(NamedTuple):
    # Completes "the process ...". None if it was killed for taking too long.
    ending: str | None


def respond(
    process: Process, handle: Handle, request: Upward, *, retries: bool = False, done: Future[object] | None = None
) -> object:
    """Sends the response, and returns its value. With `retries`, the process waits while the database is down."""
    assert isinstance(request, ApiRequest)
    if not process.is_connected:
        return None
    again, value = partial(respond, process, handle, request, retries=retries), None
    try:
        value = done.result() if done else handle(request)
    except NotYet as wait:
        _call_later(process, wait.seconds, again)
    except UserError as error:
        if retries and error.is_transient:
            _call_later(process, RETRY_SECONDS, again)
        else:
            process.send(ApiResponse(error=str(error)))
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        # User code chose the arguments. Whatever they are, they may fail only its own task.
        process.send(ApiResponse(error=f"{type(request).__name__} cannot be answered: {error!r}"))
    else:
        if isinstance(value, Future):
            value.add_done_callback(lambda future: process.loop.post(partial(again, done=future)))
        else:
            process.send(ApiResponse(value))
    return value


def _call_later(process: Process, seconds: float, callback: Callable[[], object]) -> None:
    if seconds:
        process.loop.call_later(seconds, partial(process.outbox.after_commit, callback))
    else:
        process.outbox.after_commit(callback)


def call(
    start: Callable[[OnMessage, OnExit], Process],
    handle: Handle,
    reply_type: type[Reply],
    seconds: float,
    on_done: Callable[[Reply | NoReply], object],
) -> Process:
    """Starts a process that sends one reply. `on_done` is called once."""
    pending = [on_done]

    def finish(reply: Reply | NoReply) -> None:
        if pending:
            pending.pop()(reply)

    def on_message(message: Upward) -> None:
        if isinstance(message, reply_type):
            finish(message)
        else:
            respond(process, handle, message)

    def on_exit(status: int | None) -> None:
        finish(NoReply(process_ending(status)))

    def give_up() -> None:
        finish(NoReply(None))
        process.kill()

    process = start(on_message, on_exit)
    process.limit(seconds, give_up)
    return process
