"""The Celery transport. A message is only the id of an assignment, so it may be lost, late or repeated."""

import queue
import threading
from collections.abc import Callable

from turnout.core.errors import UserError
from turnout.executors.remote import broker

try:
    from celery import Celery
    from kombu import Producer
except ImportError:
    raise UserError("Workers need Celery: pip install 'turnout[celery]'") from None

TASK = "turnout.run_try"


def queue_name(name: str) -> str:
    """The prefix keeps our queues apart from Airflow's on a shared broker, or workers would drop foreign messages."""
    return f"turnout.{name}"


def make_app() -> Celery:
    app = Celery("turnout", set_as_current=False, fixups=[])
    app.conf.update(
        broker.configuration(),
        accept_content=["json"],
        task_ignore_result=True,
        # Workers are controlled through the database. On RabbitMQ, two of one name would fight over a control queue.
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        # With these, a worker holds one message, and only for as long as it takes to pass it on.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


class CeleryTransport:
    """Publishing can block for seconds, so it has a thread. `on_trouble` is called in that thread."""

    def __init__(self, on_trouble: Callable[[str], object]) -> None:
        self._app = make_app()
        self._on_trouble = on_trouble
        self._outbox: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
        self._waiting: set[str] = set()
        threading.Thread(target=self._publish, daemon=True).start()

    def send(self, assignment_id: str, queue: str) -> None:
        if assignment_id not in self._waiting:
            self._waiting.add(assignment_id)
            self._outbox.put((assignment_id, queue))

    def close(self) -> None:
        self._outbox.put(None)

    def _publish(self) -> None:
        # `send_task` would find a producer and a route, and declare the queue, for each message.
        connection, amqp, is_failing = self._app.connection_for_write(), self._app.amqp, False
        producers: dict[str, Producer] = {}
        while message := self._outbox.get():
            assignment_id, queue = message
            self._waiting.discard(assignment_id)
            try:
                is_new, name = queue not in producers, queue_name(queue)
                if is_new:
                    producers[queue] = Producer(connection, routing_key=name, auto_declare=False)
                producers[queue].publish(
                    ([assignment_id], {}, {}),
                    headers={"task": TASK, "id": assignment_id},
                    declare=[amqp.queues[name]] if is_new else [],
                    retry=True,
                    retry_policy=self._app.conf.task_publish_retry_policy,
                )
                is_failing = False
            except Exception as error:
                producers.clear()
                if not is_failing:
                    self._on_trouble(f"The broker takes no messages: {error}. They will be sent again.")
                is_failing = True
        connection.release()
