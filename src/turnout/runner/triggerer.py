"""The process in which all deferred tasks of one DAG file wait, each as an asyncio task."""

import asyncio
import contextlib
import logging
import os
import queue
import threading
import time
import weakref
from collections.abc import Awaitable, Callable

from turnout.core.events import Deferral, TriggerResult
from turnout.runner import logs
from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import ApiResponse, Downward, TriggerFired, TriggersBlocked, Unwatch, Watch
from turnout.runner.loader import Dags
from turnout.sdk.runtime import tracebacks
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.runtime.serialization import decode, find_class
from turnout.sdk.runtime.xcom_limits import stored_form
from turnout.sdk.task_instance import TaskInstance
from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent
from turnout.sdk.utils.helpers import import_string

log = logging.getLogger("airflow.task")

_CLEANUP_SECONDS = 5
_CHECK_SECONDS, _BLOCKED_SECONDS = 1.0, 3.0
_TASK_STOPPED, _EXITING = "The task was stopped.", "The process is exiting."


def serve(connection: SupervisorConnection, dags: Dags) -> None:
    logs.capture_prints()
    asyncio.run(_serve(connection, dags))


async def _serve(connection: SupervisorConnection, dags: Dags) -> None:
    messages = _read_in_thread(connection)
    waits: dict[int, asyncio.Task[None]] = {}
    stopped = weakref.WeakSet[asyncio.Task[None]]()
    threading.Thread(target=_report_blocking, args=[asyncio.get_running_loop(), waits, connection], daemon=True).start()
    while message := await messages.get():
        if isinstance(message, Watch):
            waits[message.wait] = asyncio.create_task(_watch(message, connection, dags))
            waits[message.wait].add_done_callback(lambda _, wait=message.wait: waits.pop(wait))  # type: ignore[misc]
        elif isinstance(message, Unwatch) and message.wait in waits:
            waits[message.wait].cancel(_TASK_STOPPED)
            stopped.add(waits[message.wait])
    if waits:
        for wait in waits.values():
            if wait not in stopped:
                wait.cancel(_EXITING)
        await asyncio.wait(waits.values(), timeout=_CLEANUP_SECONDS)


def _read_in_thread(connection: SupervisorConnection) -> "asyncio.Queue[Downward | None]":
    """A trigger that makes a request blocks the event loop, so a thread must read the socket for the response."""
    loop = asyncio.get_running_loop()
    messages, responses = asyncio.Queue[Downward | None](), queue.SimpleQueue[ApiResponse]()
    connection.next_response = responses.get

    def read() -> None:
        with contextlib.suppress(Closed):
            while message := connection.channel.receive():
                if isinstance(message, ApiResponse):
                    responses.put(message)
                else:
                    loop.call_soon_threadsafe(messages.put_nowait, message)
        responses.put(ApiResponse(error="The scheduler has gone."))
        loop.call_soon_threadsafe(messages.put_nowait, None)
        # A trigger that blocks would keep the process alive for good.
        time.sleep(2 * _CLEANUP_SECONDS)
        os._exit(1)

    threading.Thread(target=read, daemon=True).start()
    return messages


def _report_blocking(
    loop: asyncio.AbstractEventLoop, waits: dict[int, asyncio.Task[None]], connection: SupervisorConnection
) -> None:
    with contextlib.suppress(Closed, RuntimeError):
        while True:
            time.sleep(_CHECK_SECONDS)
            loop.call_soon_threadsafe((has_turned := threading.Event()).set)
            if not has_turned.wait(_BLOCKED_SECONDS):
                current = asyncio.current_task(loop)
                wait = next((number for number, task in list(waits.items()) if task is current), -1)
                connection.send(TriggersBlocked(True, wait))
                has_turned.wait()
                connection.send(TriggersBlocked(False))


async def _watch(message: Watch, connection: SupervisorConnection, dags: Dags) -> None:
    logs.current_log.set(message.log)
    try:
        event = await first_event(_trigger(message, dags))
        result = TriggerResult(stored_form(event.payload), event.ends_as)
    except BaseException as error:
        # A trigger may also let out the CancelledError of a task of its own.
        if isinstance(error, asyncio.CancelledError) and (_TASK_STOPPED in error.args or _EXITING in error.args):
            raise
        log.exception("The trigger failed.")
        words = ": ".join(filter(None, [type(error).__name__, tracebacks.message(error)]))
        result = TriggerResult(error=f"The trigger failed with {words}")
    with contextlib.suppress(Closed):
        connection.send(TriggerFired(message.wait, result))


def rebuilt(deferral: Deferral) -> BaseTrigger:
    module, _, name = deferral.trigger.partition(":")
    trigger_class = find_class(module, name) if name else import_string(module)
    trigger: BaseTrigger = trigger_class(**decode(deferral.trigger_kwargs))
    return trigger


def _trigger(message: Watch, dags: Dags) -> BaseTrigger:
    trigger = rebuilt(message.deferral)
    loaded = dags.get(message.run.dag_id)
    trigger.task_instance = TaskInstance.of(message.instance, DagRun.of(message.run, loaded.dag if loaded else None))
    trigger.trigger_id = message.wait
    # A trigger may have been given the id of some other task.
    if trigger.task_id is None:
        trigger.task_id = message.instance.task_id
    return trigger


async def first_event(trigger: BaseTrigger) -> TriggerEvent:
    try:
        async for event in trigger.run():
            return event
        raise RuntimeError(f"{type(trigger).__name__}.run() ended without yielding a TriggerEvent.")
    except asyncio.CancelledError as cancelled:
        if _TASK_STOPPED in cancelled.args:
            await _run_logging_errors(trigger.on_kill)
        raise
    finally:
        await _run_logging_errors(trigger.cleanup)


async def _run_logging_errors(step: Callable[[], Awaitable[None]]) -> None:
    try:
        await step()
    except Exception:
        log.exception("The trigger's %s failed.", step.__name__)
