"""A trace for each run, with a span for each try. Their ids follow from the run, so a repeat makes no second span."""

import hashlib
from typing import Any

from turnout.analysis.wording import brief
from turnout.core.reasons import Reason
from turnout.core.records import iso
from turnout.core.stream.events import RunChanged, StreamEvent, TaskChanged
from turnout.metrics import otel
from turnout.operations.consumers.base import Consumer

_MOST_AT_ONCE = 512


class _GivenIds:
    """The SDK asks this for the ids of each span that it starts."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class TraceConsumer(Consumer):
    seconds_between_flushes = 1.0

    def __init__(self) -> None:
        self._api, self._exporter, self._ids = otel.sdk("trace"), otel.Exporter("traces"), _GivenIds()
        self._provider = otel.sdk("sdk.trace").TracerProvider(resource=otel.resource("traces"), id_generator=self._ids)
        self._tracer = self._provider.get_tracer("turnout")
        self._spans: list[Any] = []

    def deliver(self, event: StreamEvent) -> None:
        if isinstance(event, TaskChanged) and event.instance.ended_at:
            self._of_try(event)
        elif (
            isinstance(event, RunChanged)
            and event.run.state.finished
            and not (event.previous or event.run.state).finished
        ):
            self._of_run(event)
        if len(self._spans) >= _MOST_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if self._spans:
            self._exporter.send(self._spans)
            self._spans = []

    def _of_run(self, event: RunChanged) -> None:
        run = event.run
        self._ids.trace_id, self._ids.span_id = _id(16, event), _id(8, event)
        attributes = {
            "airflow.dag_run.run_type": run.run_type,
            "airflow.dag_run.logical_date": iso(run.logical_date),
            "airflow.dag_run.state": run.state.value,
        }
        span = self._tracer.start_span(f"dag_run.{run.dag_id}", attributes=attributes, start_time=_ns(run.queued_at))
        self._end(span, event, run.state.value, run.reason)

    def _of_try(self, event: TaskChanged) -> None:
        task, api, trace_id = event.instance, self._api, _id(16, event)
        # The run's span is made last, so its sampling is decided here in the same way.
        is_sampled = self._provider.sampler.should_sample(None, trace_id, "").decision.is_sampled()
        parent = api.SpanContext(trace_id, _id(8, event), is_remote=False, trace_flags=api.TraceFlags(int(is_sampled)))
        self._ids.span_id = _id(8, event, task.key, task.try_number)
        attributes = {
            "airflow.task_id": task.task_id,
            "airflow.task_instance.map_index": task.map_index,
            "airflow.task_instance.try_number": task.try_number,
            "airflow.task_instance.state": task.state.value,
        }
        context, began = api.set_span_in_context(api.NonRecordingSpan(parent)), _ns(task.started_at or event.at)
        span = self._tracer.start_span(f"task_run.{task.key}", context, attributes=attributes, start_time=began)
        self._end(span, event, task.state.value, task.reason)

    def _end(self, span: Any, event: RunChanged | TaskChanged, state: str, reason: Reason | None) -> None:
        if span.is_recording():
            why, codes = brief(reason) if reason else "", self._api.StatusCode
            run = event.run
            span.set_attributes(
                {"airflow.dag_id": run.dag_id, "airflow.dag_run.run_id": run.run_id, "turnout.why": why}
            )
            span.set_status(*((codes.ERROR, why) if state in ("failed", "up_for_retry") else (codes.OK,)))
            span.end(_ns(event.at))
            self._spans.append(span)


def _id(size: int, event: RunChanged | TaskChanged, *more: object) -> int:
    """A run that is cleared begins another trace."""
    run = event.run
    text = repr((run.id, run.dag_id, run.run_id, event.clear_number, *more))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)
