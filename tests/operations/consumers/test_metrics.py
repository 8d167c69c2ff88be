"""StatsD and OpenTelemetry, as real clients send them to servers on loopback."""

import pytest
from harness import wait_until
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from turnout.core.errors import UserError
from turnout.metrics.sender import Sender

pytestmark = pytest.mark.deployment

DAG = """
from airflow.operators.bash import BashOperator
from airflow.sdk import Asset, TaskGroup
from airflow.stats import Stats

def own(ti):
    assert ti.try_number > 1, "not yet"
    with Stats.timer("own.time", tags={"table": "a:b|c"}):
        Stats.incr("own.rows", 5)

with DAG("d", schedule="@once", start_date=datetime(2026, 1, 1)):
    with TaskGroup("g"):
        first = task(own, retries=1, retry_delay=0, outlets=[Asset("s3://b/k")])()
    first >> BashOperator(task_id="fails", bash_command="false")
"""


def test_statsd_gets_airflows_names(turnout, statsd):
    turnout.set("turnout", "dialect", 2)
    turnout.set("metrics", "metrics_block_list", "ti_successes")
    turnout.add_dag(DAG)
    turnout.scheduler()
    wait_until(
        lambda: statsd.values("airflow.dagrun.duration.failed.d") and "1|g" in statsd.values("airflow.dagbag_size")
    )

    counts = {
        "ti.start.d.g.own": 2,
        "ti.start": 3,
        "ti.finish.d.g.own.up_for_retry": 1,
        "ti.finish.d.g.own.success": 1,
        "ti.finish.d.fails.failed": 1,
        "ti_failures": 2,
        "ti_successes": 0,
        "operator_successes__PythonDecoratedOperator": 1,
        "operator_failures_BashOperator": 1,
        "dataset.updates": 1,
    }
    assert {name: statsd.values(f"airflow.{name}") for name in counts} == {k: ["1|c"] * n for k, n in counts.items()}
    timings = {
        "dag.d.g.own.duration": 2,
        "dag.d.fails.queued_duration": 1,
        "dag.d.fails.scheduled_duration": 1,
        "dagrun.schedule_delay.d": 1,
        "dagrun.d.first_task_scheduling_delay": 1,
        "own.time": 1,
    }
    assert {name: sum(each.endswith("|ms") for each in statsd.values(f"airflow.{name}")) for name in timings} == timings
    [(seconds,)] = turnout.sql("SELECT ended_at - started_at FROM turnout_runs")
    assert float(statsd.values("airflow.dagrun.duration.failed.d")[0][:-3]) == pytest.approx(seconds * 1000, abs=0.01)
    assert statsd.values("airflow.own.rows") == ["5|c"]
    assert "1|c" in statsd.values("airflow.scheduler_heartbeat")
    assert statsd.values("airflow.pool.open_slots.default_pool")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "airflow.a.b_c:1500.000000|ms"),
        ({"statsd_influxdb_enabled": True, "statsd_prefix": "p"}, "p.a.b_c,dag_id=x_y:1500.000000|ms"),
        (
            {"statsd_datadog_enabled": True, "statsd_datadog_tags": "env:prod"},
            "airflow.a.b_c:1500.0|ms|#dag_id:x_y,env:prod",
        ),
        ({"statsd_datadog_enabled": True, "timer_unit_consistency": False}, "airflow.a.b_c:1.5|ms|#dag_id:x_y"),
        ({"stat_name_handler": "string.capwords"}, "airflow.A.b_c:1500.000000|ms"),
        ({"metrics_allow_list": r"\.b, kept", "metrics_block_list": "a"}, "airflow.a.b_c:1500.000000|ms"),
        ({"metrics_allow_list": "b, kept", "metrics_use_pattern_match": False}, None),
    ],
)
def test_settings_shape_what_is_sent(turnout, statsd, monkeypatch, given, expected):
    for key, value in given.items():
        turnout.set("metrics", key, value)
    for name in [name for name in turnout.env if name.startswith("AIRFLOW__")]:
        monkeypatch.setenv(name, turnout.env[name])
    monkeypatch.setenv("DD_ORIGIN_DETECTION_ENABLED", "false")
    sender = Sender("statsd")
    sender.timing("a.b\nc" if "stat_name_handler" not in given else "a.b|c", 1500, {"dag_id": "x,y", "run_id": "r"})
    sender.count("kept", 1, {})
    wait_until(lambda: any("kept" in line.lower() for line in statsd.lines))
    assert statsd.lines[:-1] == ([expected] if expected else [])


@pytest.mark.parametrize("key", ["metrics_allow_list", "stat_name_handler"])
def test_a_bad_setting_is_named(monkeypatch, key):
    monkeypatch.setenv(f"AIRFLOW__METRICS__{key.upper()}", "no.such(")
    with pytest.raises(UserError, match=r"\[metrics\].*no\.such\("):
        Sender("statsd")


def spans_at(server):
    requests = [ExportTraceServiceRequest.FromString(body) for path, body in list(server.taken) if path == "/v1/traces"]
    return [span for each in requests for span in each.resource_spans[0].scope_spans[0].spans]


def metrics_at(server):
    requests = [
        ExportMetricsServiceRequest.FromString(body) for path, body in list(server.taken) if path == "/v1/metrics"
    ]
    return {metric.name: metric for each in requests for metric in each.resource_metrics[0].scope_metrics[0].metrics}


def attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


def test_opentelemetry_gets_metrics_and_a_trace_even_if_the_collector_was_down(turnout, collector):
    for section in ("metrics", "traces"):
        turnout.set(section, "otel_on", True)
        turnout.set(section, "otel_host", "127.0.0.1")
        turnout.set(section, "otel_port", collector.port)
    turnout.set("metrics", "otel_interval_milliseconds", 200)
    turnout.add_dag(DAG)
    collector.status = 403
    turnout.scheduler()
    wait_until(lambda: set(turnout.runs().values()) == {"failed"})
    wait_until(lambda: turnout("jobs", "check").stderr.count("has not taken the") == 2)
    collector.status = 200
    wait_until(lambda: len(spans_at(collector)) == 4 and "airflow.dagrun.duration.failed" in metrics_at(collector))

    *tries, run = spans_at(collector)
    assert (run.name, run.parent_span_id, run.status.code) == ("dag_run.d", b"", run.status.STATUS_CODE_ERROR)
    assert {(each.trace_id, each.parent_span_id) for each in tries} == {(run.trace_id, run.span_id)}
    assert len({each.span_id for each in tries}) == 3
    assert [(each.name, attributes(each)["airflow.task_instance.state"]) for each in tries] == [
        ("task_run.g.own", "up_for_retry"),
        ("task_run.g.own", "success"),
        ("task_run.fails", "failed"),
    ]
    assert tries[0].status.message.startswith("it raised AssertionError")
    times = [time for each in tries for time in (each.start_time_unix_nano, each.end_time_unix_nano)]
    times = [run.start_time_unix_nano, *times, run.end_time_unix_nano]
    assert times == sorted(times)
    starts = metrics_at(collector)["airflow.ti.start"].sum.data_points
    assert {attributes(each)["task_id"]: each.as_int for each in starts} == {"g.own": 2, "fails": 1}
    assert any(b"airflow.own.rows" in body for _, body in collector.refused)
    wait_until(lambda: not turnout("jobs", "check").stderr)
