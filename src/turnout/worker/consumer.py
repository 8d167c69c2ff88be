"""Celery's worker, in a thread. It passes on the id in each message, and takes none while every slot is full.

So no message waits behind a long task, and none stays unacknowledged until a broker's timeout delivers it again.
"""

import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from turnout.core.lease_info import WorkerInfo
from turnout.executors.remote import celery

log = logging.getLogger("turnout.worker")


class Consumer:
    """`on_message` and `on_exit` are called in its thread. Each message takes a slot, until `release`."""

    def __init__(self, info: WorkerInfo, on_message: Callable[[str], object], on_exit: Callable[[], object]) -> None:
        self._slots, self._taken, self._released = info.slots, 0, 0
        self._on_message, self._on_exit = on_message, on_exit
        self._consumer: Any = None
        self._woken, self._waker = os.pipe()
        app = celery.make_app()
        # Celery looks its tasks up there.
        app.set_default()
        # With a strategy of its own, a message is not built into a request, traced and sent through a pool.
        app.task(name=celery.TASK, shared=False, Strategy=lambda *_, **__: self._receive)(self._receive)
        app.steps["consumer"].add(_after_connecting(self._connected))
        self._celery: Any = app.WorkController(
            hostname=info.hostname,
            queues=[celery.queue_name(name) for name in info.queues],
            pool_cls="solo",
            concurrency=1,
            without_gossip=True,
            without_mingle=True,
        )

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def release(self, slots: int = 1) -> None:
        """A negative number takes slots without a message."""
        self._released += slots
        if self._taken - self._released + max(slots, 0) >= self._slots:
            # It was full, or is now.
            os.write(self._waker, b".")

    def stop_taking(self) -> None:
        self._slots = 0
        os.write(self._waker, b".")

    def _run(self) -> None:
        try:
            self._celery.start()
        finally:
            self._on_exit()

    def _connected(self, consumer: Any) -> None:
        self._consumer = consumer
        # Only RabbitMQ needs acknowledgements, to hold back the next message. On Redis they cost two round trips.
        consumer.task_consumer.no_ack = consumer.connection.transport.driver_type == "redis"
        consumer.hub.add_reader(self._woken, self._on_wake)

    def _on_wake(self) -> None:
        os.read(self._woken, 2**16)
        self._adjust()

    def _receive(self, message: Any, *_: object) -> None:
        match message.decode():
            case [[str(assignment_id)], *_]:
                self._taken += 1
                # Before the message is acknowledged, since RabbitMQ would then send the next.
                self._adjust()
                self._on_message(assignment_id)
            case _:
                log.warning("A message that names no assignment is dropped.")
        if not self._consumer.task_consumer.no_ack:
            message.ack()

    def _adjust(self) -> None:
        tasks = self._consumer.task_consumer
        has_room = self._taken - self._released < self._slots
        if has_room != any(map(tasks.consuming_from, tasks.queues)):
            (tasks.consume if has_room else tasks.cancel)()


def _after_connecting(callback: Callable[[Any], None]) -> type:
    from celery import bootsteps

    class Step(bootsteps.StartStopStep):
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, parent: Any) -> None:
            callback(parent)

    return Step
