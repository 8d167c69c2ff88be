"""Sending metrics to one backend, but only those that the settings allow."""

import functools

from turnout.metrics import base
from turnout.metrics.base import Backend, Client, Tags

_MOST_NAMES_CACHED = 2**16


class Sender:
    def __init__(self, backend: Backend, *, buffers: bool = False) -> None:
        """With `buffers`, a metric may wait for `flush`."""
        self._client = _client(backend, buffers)
        self._name = functools.lru_cache(_MOST_NAMES_CACHED)(base.name_filter())

    def count(self, name: str, value: float, tags: Tags, rate: float = 1) -> None:
        if sent := self._name(name):
            self._client.count(sent, value, tags, rate)

    def gauge(self, name: str, value: float, tags: Tags, delta: bool = False) -> None:
        if sent := self._name(name):
            self._client.gauge(sent, value, tags, delta)

    def timing(self, name: str, milliseconds: float, tags: Tags) -> None:
        if sent := self._name(name):
            self._client.timing(sent, milliseconds, tags)

    def flush(self) -> None:
        self._client.flush()


def _client(backend: Backend, buffers: bool) -> Client:
    from turnout.metrics import otel, statsd

    return statsd.client(buffers=buffers) if backend == "statsd" else otel.MetricsClient()
