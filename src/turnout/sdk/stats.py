"""`Stats`: the metrics of users' own code. They go straight from its process, and never fail it."""

import atexit
import functools
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from turnout.core.backports import Self

if TYPE_CHECKING:
    from turnout.metrics.base import Tags
    from turnout.metrics.sender import Sender

log = logging.getLogger("airflow.task")


def _logging_failure(send: Callable[..., object], *arguments: Any) -> None:
    try:
        send(*arguments)
    except Exception as error:
        log.warning("Metrics are not sent: %s", error)


@functools.cache
def _senders() -> "list[Sender]":
    from turnout.metrics import base, sender

    made: list[Sender] = []
    for backend in base.backends():
        _logging_failure(lambda name: made.append(sender.Sender(name)), backend)
    for each in made:
        atexit.register(_logging_failure, each.flush)
    return made


def _send(kind: str, stat: str, value: object, tags: "Tags | None", *more: object) -> None:
    log.debug("Metric %s: %s %s", stat, value, tags or "")
    for sender in _senders():
        _logging_failure(getattr(sender, kind), stat, value, tags or {}, *more)


class Timer:
    """`duration` is in milliseconds, once it has stopped."""

    def __init__(self, stat: str | None, tags: "Tags | None") -> None:
        self._stat, self._tags, self._began = stat, tags, time.perf_counter()
        self.duration: float | None = None

    def start(self) -> Self:
        self._began = time.perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        self.duration = (time.perf_counter() - self._began) * 1000
        if send and self._stat:
            Stats.timing(self._stat, self.duration, tags=self._tags)

    __enter__ = start

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Stats:
    @staticmethod
    def incr(stat: str, count: int = 1, rate: float = 1, *, tags: "Tags | None" = None, **_: Any) -> None:
        _send("count", stat, count, tags, rate)

    @staticmethod
    def decr(stat: str, count: int = 1, rate: float = 1, *, tags: "Tags | None" = None, **_: Any) -> None:
        _send("count", stat, -count, tags, rate)

    @staticmethod
    def gauge(
        stat: str, value: float, rate: float = 1, delta: bool = False, *, tags: "Tags | None" = None, **_: Any
    ) -> None:
        _send("gauge", stat, value, tags, bool(delta))

    @staticmethod
    def timing(stat: str, dt: float | timedelta, rate: float = 1, *, tags: "Tags | None" = None, **_: Any) -> None:
        _send("timing", stat, dt.total_seconds() * 1000 if isinstance(dt, timedelta) else dt, tags)

    @staticmethod
    def timer(stat: str | None = None, *_: Any, tags: "Tags | None" = None, **__: Any) -> Timer:
        return Timer(stat, tags)

    @staticmethod
    def initialize(**_: Any) -> None:
        """Providers call this in a process of their own. Each process reads the settings at its first metric."""


def get_stats_factory(*_: Any) -> type[Stats]:
    return Stats
