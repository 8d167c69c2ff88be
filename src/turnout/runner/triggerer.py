"""The process in which all deferred tasks of one DAG file wait, each as an asyncio task."""

import asyncio
import contextlib
import logging
import queue
import threading
from collections.abc import Awaitable, Callable

from turnout.core.events import Deferral, TriggerResult
from turnout.runner import logs
from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import ApiResponse, Downward, TriggerFired, Unwatch, Watch
from turnout.runner.loader import Dags
from turnout.sdk.runtime import tracebacks
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.runtime.serialization import decode, encode, find_class
from turnout.sdk.task_instance import TaskInstance
from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent
from turnout.sdk.utils.helpers import import_string

log = logging.getLogger("airflow.task")

_CLEANUP_SECONDS = 5
_TASK_STOPPED = "The task was stopped."


def serve(uplink: SupervisorConnection, dags: Dags) -> None:
    logs.capture_prints()
    asyncio.run(_serve(uplink, dags))


async def _serve(uplink: SupervisorConnection, dags: Dags) -> None:
    orders = _read_in_thread(uplink)
    waits: dict[int, asyncio.Task[None]] = {}
    while order := await orders.get():
        if isinstance(order, Watch):
            waits[order.wait] = asyncio.create_task(_watch(order, uplink, dags))
            waits[order.wait].add_done_callback(lambda _, wait=order.wait: waits.pop(wait))  # type: ignore[misc]
        elif isinstance(order, Unwatch) and order.wait in waits:
            waits[order.wait].cancel(_TASK_STOPPED)
    if waits:
        for wait in waits.values():
            if not wait.cancelling():
                wait.cancel()
        await asyncio.wait(waits.values(), timeout=_CLEANUP_SECONDS)


def _read_in_thread(uplink: SupervisorConnection) -> "asyncio.Queue[Downward | None]":
    """A trigger that makes a request blocks the event loop, so a thread must read the socket for the response."""
    loop = asyncio.get_running_loop()
    orders, answers = asyncio.Queue[Downward | None](), queue.SimpleQueue[ApiResponse]()
    uplink.next_response = answers.get

    def read() -> None:
        with contextlib.suppress(Closed):
            while message := uplink.channel.receive():
                if isinstance(message, ApiResponse):
                    answers.put(message)
                else:
                    loop.call_soon_threadsafe(orders.put_nowait, message)
        answers.put(ApiResponse(error="The scheduler has gone."))
        loop.call_soon_threadsafe(orders.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return orders


async def _watch(order: Watch, uplink: SupervisorConnection, dags: Dags) -> None:
    logs.current_log.set(order.log)
    try:
        event = await first_event(_trigger(order, dags))
        result = TriggerResult(encode(event.payload), event.ends_as)
    except (Exception, SystemExit) as error:
        log.exception("The trigger failed.")
        result = TriggerResult(error=f"The trigger failed with {type(error).__name__}: {tracebacks.message(error)}")
    with contextlib.suppress(Closed):
        uplink.send(TriggerFired(order.wait, result))


def rebuilt(deferral: Deferral) -> BaseTrigger:
    module, _, name = deferral.trigger.partition(":")
    trigger_class = find_class(module, name) if name else import_string(module)
    trigger: BaseTrigger = trigger_class(**decode(deferral.trigger_kwargs))
    return trigger


def _trigger(order: Watch, dags: Dags) -> BaseTrigger:
    trigger = rebuilt(order.deferral)
    loaded = dags.get(order.run.dag_id)
    trigger.task_instance = TaskInstance.of(order.instance, DagRun.of(order.run, loaded.dag if loaded else None))
    return trigger


async def first_event(trigger: BaseTrigger) -> TriggerEvent:
    try:
        async for event in trigger.run():
            return event
        raise RuntimeError(f"{type(trigger).__name__}.run() ended without yielding a TriggerEvent.")
    except asyncio.CancelledError as cancelled:
        if _TASK_STOPPED in cancelled.args:
            await _tidy_up(trigger.on_kill)
        raise
    finally:
        await _tidy_up(trigger.cleanup)


async def _tidy_up(step: Callable[[], Awaitable[None]]) -> None:
    try:
        await step()
    except Exception:
        log.exception("The trigger's %s failed.", step.__name__)
