"""`why` for runs that do not exist, and through assets, triggers, sensors and pools. The tests share one scheduler."""

import json
import random
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from harness import wait_until
from page_text import visible
from served import Site

from turnout.analysis.why.reader import ON_PAGE, PLAIN
from turnout.core import timetables
from turnout.core.graph import Timing
from turnout.core.ticks import Cron, Delta
from turnout.operations.dependencies import due_dates
from turnout.operations.runs import explain
from turnout.store import runs
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.db.visibility import Visible

pytestmark = pytest.mark.xdist_group("why_across_dags")

DAGS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import Asset, TaskGroup

def sensor(dag_id, task_id=None, **arguments):
    arguments = {"mode": "reschedule", "poke_interval": 3600} | arguments
    return ExternalTaskSensor(task_id="wait", external_dag_id=dag_id, external_task_id=task_id, **arguments)

def broken(task_id):
    return task(lambda: 1 / 0, task_id=task_id)()

with DAG("crm"):
    with TaskGroup("steps"):
        EmptyOperator(task_id="fetch") >> broken("load") >> EmptyOperator(task_id="save", outlets=[Asset("customers")])

with DAG("report", schedule=Asset("customers") & Asset("unmade")):
    EmptyOperator(task_id="only")

for one, other in ("hen", "egg"), ("egg", "hen"):
    with DAG(one, schedule=Asset(f"of_{other}")):
        EmptyOperator(task_id="lay", outlets=[Asset(f"of_{one}")])

for number in range(12):
    with DAG(f"link{number}", schedule=Asset(f"made{number + 1}")):
        EmptyOperator(task_id="make", outlets=[Asset(f"made{number}")])

with DAG("top"):
    TriggerDagRunOperator(task_id="go", trigger_dag_id="middle", trigger_run_id="m")

with DAG("middle"):
    TriggerDagRunOperator(
        task_id="go", trigger_dag_id="bottom", trigger_run_id="b", wait_for_completion=True, poke_interval=0.1,
        on_failure_callback=lambda context: note(context["why"]),
    )

with DAG("bottom"):
    broken("work")

for one, other in ("left", "right"), ("right", "left"):
    with DAG(one):
        sensor(other, "work") >> EmptyOperator(task_id="work")

with DAG("morning", schedule="0 6 * * *", start_date=datetime(2020, 1, 1), catchup=False, is_paused_upon_creation=True):
    EmptyOperator(task_id="only")

with DAG("hog"):
    sensor("morning", mode="poke", pool="narrow")

with DAG("starved"):
    noting("work", pool="narrow")

with DAG("single", schedule="@daily", start_date=datetime(2020, 1, 1), catchup=True, max_active_runs=1):
    sensor("nowhere")
"""
MIDNIGHT = "2022-05-06T00:00:00+00:00"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    own = Site(tmp_path_factory.mktemp("why"))
    try:
        own.serve().add_dag(DAGS, "across.py")
        wait_until(lambda: own.sql("SELECT 1 FROM turnout_dags WHERE dag_id = 'single'"))
        yield own
    finally:
        own.close()


def ask(home, dag_id, **query):
    return home.http.get(f"/api/v2/dags/{dag_id}/why", params=query)


def lines(home, dag_id, **query):
    return ask(home, dag_id, **query).raise_for_status().json()["text"].splitlines()


def roots(cause):
    return [cause] * cause["is_root"] + [root for each in cause["causes"] for root in roots(each)]


def test_a_dag_that_has_not_started_is_followed_to_the_failure_of_its_producer(home, monkeypatch):
    assert lines(home, "report")[:4] == [
        "report has not started: it waits for customers and unmade to be updated.",
        "  customers has never been updated.",
        "    Its producer is steps.save, in the next run of crm.",
        "      crm has not started: it has no schedule, and runs only when it is triggered.",
    ]
    run_id = home.finished("crm")

    answer = json.loads(home("why", "report", "--json").stdout)
    assert answer == ask(home, "report").json()
    assert f"    Its producer is steps.save, in the run {run_id} of crm, which failed.\n" in answer["text"]
    load, unmade = roots(answer["causes"][0])
    assert (answer["run_id"], load["dag_id"], load["run_id"], load["state"]) == (None, "crm", run_id, "failed")
    assert load["text"].startswith("steps.load failed: it raised ZeroDivisionError")
    assert unmade["text"] == "unmade has never been updated, and no task has it among its outlets."
    page = home.http.get("/dags/report/next-run").text
    assert f'<a href="/dags/crm/runs/{run_id}?task=steps.load">steps.load failed' in page

    group = lines(home, "crm", task_id="steps")
    assert group[0] == "Of the tasks in steps, 1 succeeded, 1 failed and 1 was stopped by a failure upstream."
    assert [line.split()[0] for line in group[1:3]] == ["steps.save", "steps.load"]
    assert "Did you mean 'steps'?" in ask(home, "crm", task_id="stepz").text
    assert "to reach the end of steps.load" in lines(home, "crm", task_id="steps", late=True)[0]

    monkeypatch.setenv("TURNOUT_HOME", str(home.home))
    with Database() as db, db.showing(Visible(frozenset(["report"]))):
        hidden = explain.no_run(db, "report")
    assert "no task that you may see has it among its outlets" in str(hidden)
    assert not any(word in json.dumps(hidden.as_data()) for word in ("crm", "steps.", run_id))


def test_a_circle_is_named_and_a_long_chain_is_cut(home):
    assert lines(home, "hen")[-1].strip() == (
        "Its producer is lay, in the next run of hen. So they depend on each other, in a circle."
    )
    assert lines(home, "link0")[-1].endswith("To follow it further: turnout why link7 --next")

    started = {dag_id: home.begin(dag_id, logical_date=MIDNIGHT) for dag_id in ("left", "right")}
    wait_until(lambda: all(home.tasks(run, dag).get("wait") == "up_for_reschedule" for dag, run in started.items()))
    [root] = roots(ask(home, "left", task_id="work").json()["causes"][0])
    assert root["text"].endswith("of left: work has not finished. So they depend on each other, in a circle.")


def test_a_failure_is_followed_down_a_trigger_and_a_run_up_to_its_first_origin(home, monkeypatch):
    first = home.finished("top")
    assert home.ended("m", "middle") == "failed"

    answer = ask(home, "middle").json()
    [root] = roots(answer["causes"][0])
    assert (root["dag_id"], root["run_id"], root["tasks"][0]["task_id"]) == ("bottom", "b", "work")
    assert answer["text"].count("go started the run b of bottom, which failed.") == 1
    assert f"That run of middle was started by go in the run {first} of top." in lines(home, "bottom")
    wait_until(lambda: any(line.startswith("    work failed: it raised ZeroDivisionError") for line in home.notes))
    for address in ("/dags/middle/runs/m?task=go", "/dags/middle/runs/m/tasks/go"):
        assert 'href="/dags/bottom/runs/b?task=work"' in home.http.get(address).text

    monkeypatch.setenv("TURNOUT_HOME", str(home.home))
    with Database() as db, db.showing(Visible(frozenset(["middle"]))):
        hidden = str(explain.explain(db, runs.get(db, "middle", "m")))
    assert "The cause is in a DAG that you may not see." in hidden
    assert not any(word in hidden for word in ("ZeroDivisionError", first, " top"))


@pytest.fixture
def hog(home):
    """A run whose sensor holds the pool. Its process would outlive the scheduler, so it is stopped."""
    home("pools", "set", "narrow", 1)
    yield (run_id := home.begin("hog", logical_date=MIDNIGHT))
    home.http.patch(f"/api/v2/dags/hog/dagRuns/{run_id}", json={"state": "failed"}).raise_for_status()
    home.ended(run_id, "hog")


def test_a_pool_leads_to_its_holder_and_that_to_a_date_that_never_comes(home, hog):
    wait_until(lambda: "none at that date" in ask(home, "hog").text)
    starved = home.begin("starved")
    wait_until(lambda: home.tasks(starved, "starved") == {"work": "scheduled"})

    said = [line.strip() for line in lines(home, "starved", task_id="work")]
    assert said[1] == f"wait, in the run {hog} of hog, holds 1 of the slots."
    assert said[-1] == (
        f"morning has no run at {MIDNIGHT}: its schedule, 0 6 * * *, never gives that logical date. "
        "The next that it gives is 2022-05-06T06:00:00+00:00."
    )
    assert "gives is 2022-05-06 06:00:00." in visible(home.http.get(f"/dags/starved/runs/{starved}").text)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "morning has not started: the DAG is paused. To let it run: turnout dags unpause morning"),
        ({"run": "2019-01-01T06:00"}, "that is before its start_date, 2020-01-01T00:00:00+00:00."),
        ({"run": "scheduled__2022-05-06T06:00:00+00:00"}, "does not go back. To make the run: turnout backfill create"),
        ({"run": "2100-01-01T06:00"}, "is not due until 2100-01-01T06:00:00+00:00.\n  Besides, the DAG is paused."),
    ],
)
def test_a_date_with_no_run(home, query, expected):
    assert expected in ask(home, "morning", **query).json()["text"]


def test_the_next_run_waits_for_room_and_slips_are_refused(home):
    [first] = wait_until(lambda: list(home.runs("single")))
    wait_until(lambda: home.tasks(first, "single") == {"wait": "up_for_reschedule"})

    assert lines(home, "single", next=True)[:2] == [
        "The next run of single has not been made: the DAG is at its max_active_runs of 1.",
        f"  One is the run {first} of single, which is running.",
    ]
    assert [ask(home, "single", **query).status_code for query in ({"run": "oops"}, {"run": first, "next": 1})] == [
        404,
        400,
    ]


def test_with_no_scheduler_and_a_file_that_does_not_load(turnout):
    turnout.add_dag("with DAG('d', schedule='@daily', start_date=datetime(2020, 1, 1)):\n    task(print)()")
    assert turnout("why", "d").stdout.endswith(
        "d\n  Besides, no scheduler is running. Start one with: turnout scheduler\n"
    )
    turnout("dags", "unpause", "d")
    assert turnout("why", "d").stdout.startswith("d has not started: no scheduler is running.")

    turnout.add_dag("raise ValueError('no such DAG')")
    turnout("dags", "list")
    assert turnout("why", "d").stdout.startswith("d has not started: its file does not load: ")


@pytest.mark.parametrize("seed", range(20))
def test_a_date_is_said_never_to_come_only_if_the_scheduler_would_not_give_it(seed):
    chance = random.Random(seed)
    cron, every = Cron(chance.choice(["0 6 * * *", "0 */5 * * 1-5"]), "Europe/Berlin"), Delta(7 * 3600.0)
    schedule = [
        timetables.CronTrigger(cron, Delta(chance.choice([0.0, 7200.0]))),
        timetables.CronIntervals(cron),
        timetables.DeltaTrigger(every),
        timetables.DeltaIntervals(every),
    ][seed % 4]
    window = timetables.Window(datetime(2021, 3, chance.randint(15, 28), tzinfo=UTC).timestamp(), catchup=True)
    plans = timetables.runs_ahead(lambda last: timetables.next_run(schedule, window, last, time.time()), None, 12)
    dag = DagRecord("d", "", 0, (), False, True, Timing(schedule, window), plans[3].interval)

    dates = [plan.interval.start for plan in plans]
    for date in range(int(dates[0]), int(dates[-1]), 3600):
        because = due_dates.outlook(dag, date, PLAIN).because or "due"
        assert ("never gives" if date not in dates else "moved past" if date <= dates[3] else "due") in because


def test_a_page_has_times_in_its_zone_and_a_date_with_a_fraction_in_full(monkeypatch):
    monkeypatch.setattr("turnout.settings.timezone", lambda: ZoneInfo("Asia/Kolkata"))
    assert (ON_PAGE.time(0.5), ON_PAGE.date(0.5)) == ("1970-01-01 05:30:00", "1970-01-01T05:30:00.500000+05:30")
    assert PLAIN.advice("To make it", "pools", "set", "a b", 1) == "To make it: turnout pools set 'a b' 1"
