"""Deadlines, and the alerts that say why, under a real scheduler. A task that must be late waits at a gate."""

import json
import signal
import time

import pytest
from harness import wait_until

ALERTS = """
import json
from airflow.sdk import AsyncCallback, BaseNotifier, DeadlineAlert, DeadlineReference, SyncCallback

SOON, NEVER = timedelta(milliseconds=1), timedelta(days=400)
QUEUED, DATE = DeadlineReference.DAGRUN_QUEUED_AT, DeadlineReference.DAGRUN_LOGICAL_DATE

def tell(name, **facts):
    note(json.dumps({"name": name, **facts}, default=str))

def on_sla(dag, task_list, blocking_task_list, slas, blocking_tis):
    tell(
        f"sla {dag.dag_id} {slas[0].run_id}",
        late=[each.task_id for each in slas],
        lines=[task_list, blocking_task_list],
        blocking=[[ti.task_id, ti.map_index, ti.state] for ti in blocking_tis],
        why=slas[0].why,
    )

def on_deadline(context, label="deadline"):
    run = context["dag_run"]
    tell(f"{label} {run['dag_id']} {run['dag_run_id']}", state=run["state"], why=context["why"])

def alert(reference=QUEUED, interval=SOON, label="deadline", **more):
    return DeadlineAlert(reference, interval, SyncCallback(on_deadline, {"label": label}), **more)
"""

MANY_KINDS = """
from airflow.sdk import Asset
from airflow.sdk.definitions.deadline import BaseDeadlineReference, VariableInterval, deadline_reference

class Notifier(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text, **kwargs):
        super().__init__(**kwargs)
        self.text = text

    def notify(self, context):
        tell(self.text, how="sync")

    async def async_notify(self, context):
        tell(self.text, how="async")

async def awaited(label):
    tell(label)

def broken(*arguments):
    raise RuntimeError("the pager is down")

@deadline_reference()
class WhenQueued(BaseDeadlineReference):
    required_kwargs = {"dag_id", "run_id"}

    def _evaluate_with(self, *, session, **names):
        from airflow.models import DagRun

        return session.query(DagRun).filter_by(**names).one().queued_at

of_sla = [broken, on_sla, Notifier("notified of {{ slas[0].task_id }} in {{ run_id }}")]
with DAG("blocked", sla_miss_callback=of_sla, max_active_runs=1):
    gated("first") >> [noting("second", sla=SOON), noting("relaxed", sla=NEVER)]

with DAG("kinds", is_paused_upon_creation=True, deadline=[
    alert(name="gold"),
    alert(QUEUED, NEVER, "never"),
    alert(DeadlineReference.FIXED_DATETIME(datetime(2020, 1, 1)), label="fixed"),
    alert(DeadlineReference.WhenQueued, label="custom"),
    alert(DATE, VariableInterval("allowed"), "variable"),
    alert(DATE, VariableInterval("missing"), "never"),
    alert(DeadlineReference.AVERAGE_RUNTIME(), label="never"),
    DeadlineAlert(QUEUED, SOON, AsyncCallback(awaited, {"label": "awaited"})),
    DeadlineAlert(QUEUED, SOON, AsyncCallback(Notifier, {"text": "async {{ dag_run.dag_run_id }}"})),
    DeadlineAlert(QUEUED, SOON, SyncCallback(Notifier, {"text": "sync {{ deadline.deadline_time.year > 2000 }}"})),
]):
    noting("unpaused")

with DAG("producer"):
    task(lambda: 1, task_id="t", outlets=[Asset("table")])()

with DAG("consumer", schedule=[Asset("table")], sla_miss_callback=on_sla):
    task(lambda n: n and gate("index"), task_id="each", sla=SOON).expand(n=[0, 1])

with DAG("latest", schedule_interval="@yearly", start_date=datetime(2020, 1, 1), catchup=False):
    noting("yearly", sla=timedelta(microseconds=1))

old = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 1, 2), "deadline": alert(DATE, label="never")}
with DAG("catches_up", schedule="@daily", catchup=True, **old):
    task(lambda: 1, task_id="t", sla=SOON)()

with DAG("backfilled", schedule="@daily", **old | {"deadline": alert(label="never")}):
    task(lambda: 1, task_id="t", sla=SOON)()
"""


def told(turnout):
    """By name. No alert may come twice."""
    *lines, _being_written = (turnout.shared / "notes").read_text().split("\n")
    found = [json.loads(line) for line in lines if line.startswith("{")]
    by_name = {each["name"]: each for each in found}
    assert len(by_name) == len(found)
    return by_name


def wait_for(turnout, *names):
    return wait_until(lambda: set(names) <= (found := told(turnout)).keys() and found)


def misses(turnout, dag_id):
    query = """
        SELECT run_id, coalesce(task_id, CAST(alert AS TEXT)) FROM turnout_missed_deadlines m
        JOIN turnout_runs r ON r.id = m.run WHERE dag_id = :d
    """
    return sorted(turnout.sql(query, d=dag_id))


@pytest.mark.deployment
def test_every_kind_of_late_work_is_told_once_and_goes_on(turnout):
    turnout.add_dag(ALERTS + MANY_KINDS)
    turnout.env["AIRFLOW_VAR_ALLOWED"] = "0"
    scheduler = turnout.scheduler()
    for run_id, dag_id in [("r", "blocked"), ("r", "kinds"), ("r", "producer")]:
        turnout.trigger(run_id, dag_id)
    turnout.reached("first")
    turnout.trigger("behind", "blocked")
    turnout("backfill", "create", "--dag-id", "backfilled", "--from-date", "2020-01-01", "--to-date", "2020-01-01")

    kinds = [f"{label} kinds r" for label in ("deadline", "fixed", "custom", "variable")]
    found = wait_for(turnout, "sla blocked r", "sla blocked behind", *kinds, "awaited", "async r", "sync True")

    assert (found["async r"]["how"], found["sync True"]["how"]) == ("async", "sync")
    assert found["deadline kinds r"]["state"] == "queued"
    assert "missed its deadline 'gold'" in found["deadline kinds r"]["why"]
    assert "is queued: the DAG is paused" in found["deadline kinds r"]["why"]
    behind = found["sla blocked behind"]
    assert behind["late"] == ["second"]
    assert behind["blocking"] == [["first", -1, None], ["relaxed", -1, None], ["second", -1, None]]
    assert [[line.split(" on 2")[0] for line in lines.split("\n")] for lines in behind["lines"]] == [
        ["second"],
        ["first", "relaxed", "second"],
    ]
    assert "second has not started: the DAG is at its max_active_runs of 1" in behind["why"]
    assert "DeadlineAlert number 6 is not checked, since it raised ValueError" in turnout("why", "kinds").stdout

    (by_asset,) = wait_until(lambda: turnout.runs("consumer"))
    wait_for(turnout, f"sla consumer {by_asset}")
    turnout.succeeded(2, "catches_up")
    turnout.succeeded(1, "backfilled")
    wait_until(lambda: misses(turnout, "latest"))
    query = "SELECT due_at - interval_end FROM turnout_missed_deadlines m JOIN turnout_runs r ON r.id = m.run"
    assert turnout.sql(f"{query} WHERE dag_id = 'latest'")[0][0] == pytest.approx(0, abs=0.001)
    wait_for(turnout, "notified of second in r", "notified of second in behind")
    (turnout.shared / "notes").write_text("")

    # What fell due meanwhile is told after a restart. Nothing is told again, and the late runs end well.
    scheduler.send_signal(signal.SIGKILL)
    scheduler.wait()
    turnout.trigger("unwatched", "blocked")
    turnout.scheduler()
    wait_for(turnout, "sla blocked unwatched", "notified of second in unwatched")
    turnout.open()
    turnout("dags", "unpause", "kinds")
    assert [turnout.ended(*run) for run in [("r", "kinds"), ("behind", "blocked"), (by_asset, "consumer")]] == [
        "success"
    ] * 3
    turnout("tasks", "clear", "kinds", "--yes")
    wait_until(lambda: turnout.notes.count("unpaused") == 2)
    turnout.ended("r", "kinds")
    assert len(told(turnout)) == 2
    assert misses(turnout, "blocked") == [("behind", "second"), ("r", "second"), ("unwatched", "second")]
    assert [which for _, which in misses(turnout, "kinds")] == list("0234789")
    assert misses(turnout, "consumer") == [(by_asset, "each")]
    assert misses(turnout, "catches_up") == misses(turnout, "backfilled") == []

    late = json.loads(turnout("why", "blocked", "second", "--run", "behind", "--late", "--json").stdout)
    assert [step["task_id"] for step in late["steps"]] == [None, "first", "second"]
    assert late["steps"][0]["waits"][0]["for"] == "max_active_runs"
    assert late["text"].startswith("second missed its sla")


FAILING = """
from airflow.exceptions import AirflowSkipException
from airflow.sdk import Variable

def says(name):
    def callback(context):
        error = context.get("exception")
        facts = [type(error).__name__, str(error), isinstance(error, LookupError)]
        tell(f"{name} {context['run_id']}", why=context["why"], exception=facts)
    return callback

with DAG("d", on_failure_callback=says("dag"), max_consecutive_failed_dag_runs=2):
    @task(retries=1, retry_delay=0, on_retry_callback=says("retry"), on_failure_callback=says("failure"))
    def extract():
        raise KeyError(f"<no> {Variable.get('api_key')}")

    @task(on_skipped_callback=says("skip"))
    def optional():
        raise AirflowSkipException("a holiday")

    @task(trigger_rule="all_done", on_failure_callback=says("death"))
    def report():
        os.kill(os.getpid(), signal.SIGKILL)

    first = extract()
    first >> noting("load")
    first >> report() >> noting("always", trigger_rule="all_done")
    optional()

with DAG("fails_early", deadline=alert(QUEUED, NEVER), sla_miss_callback=on_sla):
    task(lambda: 1 / 0, task_id="divide")() >> noting("publish", sla=NEVER)
"""


@pytest.mark.cluster
def test_on_workers_with_two_schedulers_alerts_say_why_and_come_once(turnout):
    turnout.add_dag(ALERTS + FAILING)
    turnout.env["AIRFLOW_VAR_API_KEY"] = "hunter2-hunter2"
    turnout.scheduler()
    turnout.scheduler()
    turnout.worker()
    turnout.trigger("r", "fails_early")
    turnout.trigger("r")

    found = wait_for(turnout, *(f"{name} r" for name in ("dag", "retry", "failure", "skip", "death")))
    why = {name.split()[0]: each["why"] for name, each in found.items()}
    assert why["retry"].startswith("extract is waiting to be retried after try 1 of 2: it raised KeyError at dag.py:")
    assert why["failure"].startswith("extract failed on try 2: it raised KeyError")
    assert "| raise KeyError(" in why["failure"]
    assert why["skip"].startswith("optional was skipped: it skipped itself at dag.py:")
    assert "report failed" in why["death"]
    assert "SIGKILL" in why["death"]
    assert "load was stopped by a failure upstream" in why["dag"]
    assert "extract failed on try 2" in why["dag"]
    # The task that failed last is not the one that failed the run.
    assert found["dag r"]["exception"] == ["KeyError", "'<no> ***'", True]
    assert "hunter2" not in json.dumps(why)

    assert turnout.sql("SELECT is_paused FROM turnout_dags WHERE dag_id = 'd'") == [(False,)]
    turnout.trigger("again")
    assert "its last 2 runs failed" in wait_for(turnout, "dag again")["dag again"]["why"]
    assert turnout.sql("SELECT is_paused FROM turnout_dags WHERE dag_id = 'd'") == [(True,)]
    assert turnout.sql("SELECT what, run_id FROM turnout_actions WHERE \"user\" = 'scheduler'") == [
        ("paused the DAG", "again")
    ]

    # A run that has failed is still late when its time comes. Both schedulers are woken for it.
    assert turnout.ended("r", "fails_early") == "failed"
    [(timers,)] = turnout.sql("SELECT timers FROM turnout_deadlines")
    timers = json.dumps([each | {"since": time.time() - each["seconds"]} for each in json.loads(timers)])
    turnout.sql("UPDATE turnout_deadlines SET timers = :timers, due_at = 0 RETURNING run", timers=timers)
    turnout("dags", "unpause", "d")
    found = wait_for(turnout, "deadline fails_early r", "sla fails_early r")
    assert "divide failed: it raised ZeroDivisionError" in found["sla fails_early r"]["why"]
    assert found["deadline fails_early r"]["state"] == "failed"
    assert "paused" not in turnout("why", "d").stdout
    assert misses(turnout, "fails_early") == [("r", "0"), ("r", "publish")]
    assert told(turnout) == found


@pytest.mark.deployment
def test_a_command_alerts_by_itself_with_mail_and_leaves_no_deadline_behind(turnout):
    backend = "def send(to, subject, body, **_):\n    print('MAIL', repr([to, subject, body]))\n"
    turnout.write(backend, "home/plugins/own_mail.py", prelude="")
    turnout.set("email", "email_backend", "own_mail.send")
    turnout.env["AIRFLOW_VAR_API_KEY"] = "a<b>&secret"
    source = """
from airflow.sdk import Variable

def let_go(dag, task_list, blocking_task_list, slas, blocking_tis, why):
    tell("sla", why=why)
    (SHARED / "held.open").touch()

alerts = [alert(QUEUED, NEVER), alert(DeadlineReference.FIXED_DATETIME(datetime(2020, 1, 1)))]
with DAG("d", sla_miss_callback=let_go, deadline=alerts, default_args={"email": "team@example.com"}):
    @task(pool="narrow")
    def load():
        raise ValueError(f"<script> {Variable.get('api_key')}")

    gated("held", sla=SOON, pool="narrow", priority_weight=9)
    load()
"""
    turnout("pools", "set", "narrow", 1, "")
    result = turnout.run(ALERTS + source, "--run-id", "r")

    assert result.states == {"held": "success", "load": "failed"}
    assert told(turnout).keys() == {"sla", "deadline d r"}
    assert told(turnout)["sla"]["why"].startswith("held missed its sla, which was 20")
    sla, failure = sorted((line for line in result.logs.splitlines() if "MAIL" in line), key=lambda x: "SLA" not in x)
    assert "'team@example.com', 'SLA miss on DAG=d'" in sla
    assert "Why: <pre>held missed its sla" in sla
    assert "Why: <pre>load failed: it raised ValueError at dag.py" in failure
    assert "&lt;script&gt; ***" in failure
    assert "secret" not in failure
    assert turnout.sql("SELECT run FROM turnout_deadlines") == []
    steps = json.loads(turnout("why", "d", "load", "--late", "--json").stdout)["steps"]
    assert ("pool", "narrow") in [(wait["for"], wait["name"]) for wait in steps[-1]["waits"]]

    turnout.set("core", "check_slas", False)
    turnout.run(ALERTS + source, "--run-id", "unchecked")
    assert misses(turnout, "d") == [("r", "1"), ("r", "held"), ("unchecked", "1")]
