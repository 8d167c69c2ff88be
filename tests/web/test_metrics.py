"""The times of each DAG in /metrics, and the example rules that use them."""

import re
import time

import pytest
import yaml
from harness import ROOT, wait_until
from prometheus_client.parser import text_string_to_metric_families

from turnout.store.db.database import Database
from turnout.web.metrics import Metrics

DAGS = """
with DAG("d"):
    task(lambda run_id: 1 / (run_id != "fails"), task_id="t")()

with DAG("late", max_active_tasks=1):
    gated("first", priority_weight=2), gated("second", sla=timedelta(milliseconds=1))
"""


def scrape():
    with Database() as db:
        families = list(text_string_to_metric_families(Metrics().scrape(db).decode()))
    values = {
        (each.name.removeprefix("turnout_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }
    return values, {family.name for family in families}


@pytest.mark.deployment
def test_each_dag_has_its_last_success_durations_lateness_and_waits(turnout, each_database, request):
    if each_database == "postgres":
        turnout.use_postgres(request.getfixturevalue("postgres"))
    # The handler does not exist, so this consumer fails.
    turnout.set("metrics", "statsd_on", True)
    turnout.set("metrics", "statsd_host", "127.0.0.1")
    turnout.set("metrics", "stat_name_handler", "absent.rename")
    turnout.add_dag(DAGS)
    turnout.scheduler()
    for run_id in ("succeeds", "fails"):
        turnout.trigger(run_id)
        turnout.ended(run_id)
    turnout.trigger("r", "late")
    turnout.reached("first")
    wait_until(
        lambda: scrape()[0].get(("consumer_failing", "statsd")) and ("dag_missed_deadlines", "late") in scrape()[0]
    )

    before, (values, names), after = time.time(), scrape(), time.time()
    success, failure, late = turnout.sql("SELECT run_after, started_at, ended_at FROM turnout_runs ORDER BY id")
    assert values["dag_last_success_timestamp_seconds", "d"] == pytest.approx(success[2], abs=1e-3)
    assert values["dag_last_duration_seconds", "d"] == pytest.approx(failure[2] - failure[1])
    assert values["dag_scheduling_delay_seconds", "d"] == pytest.approx(failure[1] - failure[0])
    [(due_at,)] = turnout.sql("SELECT due_at FROM turnout_missed_deadlines")
    [(ready_at,)] = turnout.sql("SELECT at FROM turnout_changes WHERE task_id = 'second'")
    for name, since in {"running": late[1], "lateness": due_at, "oldest_queued_task": ready_at}.items():
        assert before - since <= values[f"dag_{name}_seconds", "late"] <= after - since
        assert values[f"dag_{name}_seconds", "d"] == 0
    assert values["dag_missed_deadlines", "late"] == 1
    assert ("dag_last_success_timestamp_seconds", "late") not in values

    rules = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"turnout_\w+", rule["expr"])} <= names
