"""OpenTelemetry over OTLP: where metrics and traces go, and the client for metrics."""

import functools
import os
from typing import Any, Literal

from turnout import settings
from turnout.core.errors import UserError
from turnout.metrics import base
from turnout.metrics.base import Tags

Signal = Literal["metrics", "traces"]

_EXPORTERS = {"metrics": ("metric_exporter", "Metric", "metrics"), "traces": ("trace_exporter", "Span", "trace")}


def sdk(module: str) -> Any:
    return base.library(f"opentelemetry.{module}", "otel")


def resource(signal: Signal) -> Any:
    is_named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    named = {} if is_named else {"service.name": settings.text(signal, "otel_service")}
    return sdk("sdk.resources").Resource.create(named)


def _variable(signal: Signal, name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


class Exporter:
    """OpenTelemetry's own variables win over the host and port in the settings, as in Airflow."""

    def __init__(self, signal: Signal) -> None:
        module, kind, of_sdk = _EXPORTERS[signal]
        options: dict[str, str] = {}
        if not (endpoint := _variable(signal, "ENDPOINT")):
            scheme = "https" if settings.flag(signal, "otel_ssl_active") else "http"
            host, port = settings.text(signal, "otel_host"), settings.integer(signal, "otel_port")
            host = f"[{host.strip('[]')}]" if ":" in host else host
            endpoint = options["endpoint"] = f"{scheme}://{host}:{port}/v1/{signal}"
        transport = "grpc" if _variable(signal, "PROTOCOL") == "grpc" and not options else "http"
        self._exporters = [getattr(sdk(f"exporter.otlp.proto.{transport}.{module}"), f"OTLP{kind}Exporter")(**options)]
        if settings.flag(signal, "otel_debugging_on"):
            self._exporters.append(getattr(sdk(f"sdk.{of_sdk}.export"), f"Console{kind}Exporter")())
        # An address may have a password in it.
        self._failure = f"The collector at {endpoint.rpartition('@')[2]} has not taken the {signal}"

    def send(self, data: object) -> None:
        try:
            results = [each.export(data).name for each in self._exporters]
        except OSError as error:
            raise UserError(f"{self._failure}: {type(error).__name__}.") from None
        if "FAILURE" in results:
            raise UserError(f"{self._failure}.")


def seconds_between_exports() -> float:
    given = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL")
    return (float(given) if given else settings.number("metrics", "otel_interval_milliseconds")) / 1000


class MetricsClient:
    """It sends only at `flush`, and not from a thread, so that its caller knows what has arrived."""

    def __init__(self) -> None:
        self._exporter, self._prefix = Exporter("metrics"), settings.text("metrics", "otel_prefix")
        self._reader = sdk("sdk.metrics.export").InMemoryMetricReader()
        self._provider = sdk("sdk.metrics").MeterProvider([self._reader], resource("metrics"), shutdown_on_exit=False)
        self._instrument = functools.cache(self._new_instrument)
        self._gauges: dict[tuple[str, frozenset[Any]], float] = {}

    def count(self, name: str, value: float, tags: Tags, rate: float = 1) -> None:
        # A counter cannot go down, and one name cannot be two kinds of instrument.
        self._instrument("counter", name if value >= 0 else f"{name}.decrements").add(abs(value), _attributes(tags))

    def gauge(self, name: str, value: float, tags: Tags, delta: bool = False) -> None:
        key = name, frozenset((attributes := _attributes(tags)).items())
        self._gauges[key] = value + delta * self._gauges.get(key, 0)
        self._instrument("gauge", name).set(self._gauges[key], attributes)

    def timing(self, name: str, milliseconds: float, tags: Tags) -> None:
        self._instrument("histogram", name).record(max(0, milliseconds), _attributes(tags))

    def flush(self) -> None:
        if data := self._reader.get_metrics_data():
            self._exporter.send(data)

    def _new_instrument(self, kind: str, name: str) -> Any:
        create = getattr(self._provider.get_meter("turnout"), f"create_{kind}")
        return create(f"{self._prefix}.{name}".lstrip(".")[:255], "ms" if kind == "histogram" else "")


def _attributes(tags: Tags) -> dict[str, str]:
    return {key: str(value) for key, value in tags.items()}
