"""The process of one consumer: it reads the stream, delivers each event, and stores how far it has come.

Its standard input is a socket to its owner. A byte there means "finish the backlog and exit", and the end means "stop".
Each line that it writes there is for the owner's log.
"""

import contextlib
import gc
import os
import signal
import threading
import time

from turnout import extensions, settings
from turnout.core.errors import UserError
from turnout.core.stream.events import StreamEvent
from turnout.operations.consumers.base import Consumer
from turnout.store.db.database import Database
from turnout.store.stream import cursors
from turnout.store.stream.reader import StreamReader

# Any process may add to the stream, and a quarter of a second's events are cheaper to read at once.
_POLL_SECONDS = 0.25
_SECONDS_TO_STOP = 5.0


class _Orders:
    def __init__(self) -> None:
        self.drains = self.stops = False
        self._changed = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stops", True))

    def sleep(self, seconds: float) -> None:
        if self._changed.wait(seconds):
            self._changed.clear()

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 1):
                self.drains = True
                self._changed.set()
        self.stops = True
        self._changed.set()
        # A consumer that hangs must not outlive its owner.
        time.sleep(_SECONDS_TO_STOP)
        os.killpg(0, signal.SIGKILL)


class _Feeder:
    def __init__(self, db: Database, cursor: cursors.Cursor, consumer: Consumer, orders: _Orders) -> None:
        self._db, self._stored, self._consumer, self._orders = db, cursor, consumer, orders
        self._reader = StreamReader(db, cursor.position)
        self._next_flush = time.monotonic() + consumer.seconds_between_flushes
        self._heartbeat_seconds = settings.number("turnout", "max_consumer_lag") / 4
        self._stored_at = 0.0

    def feed(self) -> None:
        orders, caught_up_to = self._orders, self._stored.caught_up_to
        while not orders.stops:
            is_last, read_at = orders.drains, time.time()
            self._consumer.tick()
            for event in self._reader.next_page():
                self._store(caught_up_to := event.at)
                if not self._deliver(event):
                    break
            if self._reader.is_at_end:
                self._store(caught_up_to := read_at)
                if is_last:
                    break
                orders.sleep(_POLL_SECONDS)
        self._store(caught_up_to, now=True)

    def _deliver(self, event: StreamEvent) -> bool:
        """False if it has to stop first."""
        while not self._orders.stops:
            if not (pause := self._consumer.deliver(event)):
                return True
            self._store(event.at, now=True)
            # A command does not stay for that. The event waits for the next, or for a scheduler.
            self._orders.stops |= self._orders.drains
            self._orders.sleep(0 if self._orders.stops else pause)
        return False

    def _store(self, caught_up_to: float, *, now: bool = False) -> None:
        cursor, at = self._stored, time.monotonic()
        if now or at >= self._next_flush:
            self._consumer.flush()
            self._next_flush = at + self._consumer.seconds_between_flushes
            # An error from before a restart stands until it is clear that the consumer has got past it.
            is_past = self._reader.position != cursor.position or self._reader.is_at_end
            error = self._consumer.problem or (None if is_past else cursor.error)
            cursor = cursor._replace(position=self._reader.position, error=error)
        if cursor != self._stored or at >= self._stored_at + self._heartbeat_seconds:
            if cursor.error and cursor.error != self._stored.error:
                _tell_owner(cursor.error)
            self._stored, self._stored_at = cursor._replace(caught_up_to=caught_up_to), at
            self._orders.stops |= not cursors.update(self._db, **self._stored._asdict())


def _tell_owner(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(0, f"{' '.join(text.split())}\n".encode(errors="replace"))


def _make(db: Database, name: str, source: str) -> Consumer:
    # Each imports libraries that the others do without.
    if name in ("statsd", "otel-metrics"):
        from turnout.operations.consumers.airflow_metrics import MetricsConsumer

        # The settings may name a function or a class of the team's.
        extensions.extend_path(str(settings.path("core", "dags_folder")))
        return MetricsConsumer(db, "statsd" if name == "statsd" else "otel-metrics")
    if name == "otel-traces":
        from turnout.operations.consumers.traces import TraceConsumer

        return TraceConsumer()
    from turnout.operations.consumers.listeners import ListenerConsumer

    return ListenerConsumer(db, source)


def main(name: str, owner: str, source: str) -> int:
    orders = _Orders()
    try:
        with Database() as db:
            if (cursor := cursors.by_consumer(db).get(name)) and cursor.owner == owner:
                _feed(db, cursor, source, orders)
    except UserError as error:
        _tell_owner(str(error))
        return 1
    return 0


def _feed(db: Database, cursor: cursors.Cursor, source: str, orders: _Orders) -> None:
    try:
        with contextlib.closing(_make(db, cursor.consumer, source)) as consumer:
            gc.freeze()
            gc.enable()
            _Feeder(db, cursor, consumer, orders).feed()
    except Exception as error:
        words = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        cursors.update(db, cursor.consumer, cursor.owner, error=words)
        raise
