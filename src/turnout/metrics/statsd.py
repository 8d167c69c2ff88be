"""StatsD over UDP: plain, with InfluxDB's tags, or with Datadog's."""

import socket

from turnout import settings
from turnout.core.errors import UserError
from turnout.metrics import base
from turnout.metrics.base import Client, Tags


def client(*, buffers: bool) -> Client:
    return _Datadog() if settings.flag("metrics", "statsd_datadog_enabled") else _Plain(buffers)


def _address() -> tuple[str, int, str]:
    text = settings.text
    return text("metrics", "statsd_host"), settings.integer("metrics", "statsd_port"), text("metrics", "statsd_prefix")


class _Tagging:
    def __init__(self, setting: str) -> None:
        self._has_tags, self._disabled = settings.flag("metrics", setting), base.listed("statsd_disabled_tags")

    def _tags(self, tags: Tags, between: str) -> list[str]:
        kept = [key for key in tags if key not in self._disabled] if self._has_tags else []
        return [f"{base.safe(key)}{between}{base.safe(tags[key])}" for key in kept]


class _Plain(_Tagging):
    def __init__(self, buffers: bool) -> None:
        super().__init__("statsd_influxdb_enabled")
        custom = base.imported("statsd_custom_client_path")
        kind = custom or base.library("statsd", "statsd").StatsClient
        host, port, prefix = _address()
        try:
            options = {"ipv6": True} if settings.flag("metrics", "statsd_ipv6") else {}
            self._client = kind(host=host, port=port, prefix=prefix, **options)
        except socket.gaierror as error:
            raise UserError(f"[metrics] statsd_host is {host}, which cannot be found: {error.strerror}.") from None
        # A pipeline puts many metrics in a datagram. It would pass by the methods of a team's own client.
        self._buffers = buffers and not custom
        if self._buffers:
            self._client = self._client.pipeline()

    def count(self, name: str, value: float, tags: Tags, rate: float = 1) -> None:
        self._client.incr(self._tagged(name, tags), value, rate)

    def gauge(self, name: str, value: float, tags: Tags, delta: bool = False) -> None:
        self._client.gauge(self._tagged(name, tags), value, 1, delta)

    def timing(self, name: str, milliseconds: float, tags: Tags) -> None:
        self._client.timing(self._tagged(name, tags), milliseconds)

    def flush(self) -> None:
        if self._buffers:
            self._client.send()

    def _tagged(self, name: str, tags: Tags) -> str:
        return ",".join([name, *self._tags(tags, "=")]) if self._has_tags else name


class _Datadog(_Tagging):
    def __init__(self) -> None:
        super().__init__("statsd_datadog_metrics_tags")
        host, port, prefix = _address()
        self._client = base.library("datadog", "datadog").DogStatsd(
            host=host,
            port=port,
            namespace=prefix,
            constant_tags=base.listed("statsd_datadog_tags"),
            disable_telemetry=True,
            disable_buffering=True,
        )
        # Airflow 2 sends seconds here, and dashboards are built on that.
        is_set = settings.given("metrics", "timer_unit_consistency")
        has_milliseconds = settings.flag("metrics", "timer_unit_consistency") if is_set else not base.is_dialect_2()
        self._unit = 1 if has_milliseconds else 1000

    def count(self, name: str, value: float, tags: Tags, rate: float = 1) -> None:
        self._client.increment(name, value, self._tags(tags, ":"), rate)

    def gauge(self, name: str, value: float, tags: Tags, delta: bool = False) -> None:
        self._client.gauge(name, value, self._tags(tags, ":"))

    def timing(self, name: str, milliseconds: float, tags: Tags) -> None:
        self._client.timing(name, milliseconds / self._unit, self._tags(tags, ":"))

    def flush(self) -> None:
        """Each metric has been sent at once."""
