"""Forms and their REST routes: nothing typed is lost, no secret shows, and nothing is made twice."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from served import SECRET

DAGS = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sdk import Param

    with DAG("tells"):
        shell = BashOperator(task_id="shell", bash_command="echo is {{ conn.told.password }}")
        shell >> BashOperator(task_id="next", bash_command="echo {{ ti.xcom_pull('shell') }}")
        shell >> TriggerDagRunOperator(
            task_id="pass_on", trigger_dag_id="hears", trigger_run_id="told", conf={"line": shell.output}
        )

    with DAG("hears", params={"n": Param(1, type="integer")}):
        task(lambda params: print("Heard", params) or params.get("line"), task_id="hear")()

    with DAG("past", schedule="@daily", start_date=datetime(2020, 1, 1), is_paused_upon_creation=True):
        noting("only")
"""


@pytest.fixture(scope="module")
def http(site):
    site.add_dag(DAGS, "forms.py")
    wait_until(lambda: site.http.get("/api/v2/dags/past").is_success)
    yield site.http
    (site.home / "dags/forms.py").unlink()


def test_a_secret_that_a_task_was_given_shows_nowhere(site, http):
    http.post("/api/v2/connections", json={"connection_id": "told", "conn_type": "ftp", "password": SECRET})
    run_id = site.finished("tells")
    site.ended("told", "hears")
    form = {"again": "told", "conf": '{"line": "is ***", "more": 1}', "run_id": "again"}
    assert http.post("/dags/hears/trigger", data=form).status_code == 303
    site.ended("again", "hears")

    tasks = [f"tells/runs/{run_id}/tasks/next", "hears/runs/told/tasks/hear", "hears/runs/again/tasks/hear"]
    pages = [f"/dags/{task}?tab={tab}" for task in tasks for tab in ("log", "xcoms")]
    pages += [f"/dags/{tasks[0]}?tab=fields", "/dags/hears/runs", "/dags/hears/runs/again/details"]
    pages += ["/dags/hears/trigger?again=told", "/api/v2/dags/hears/dagRuns"]
    pages += [f"/api/v2/dags/tells/dagRuns/{run_id}/taskInstances/shell/xcomEntries/return_value"]
    for address in pages:
        text = http.get(address).text
        assert ("is ***" in text, SECRET in text) == (True, False), address
    assert all(SECRET in value for (value,) in site.sql("SELECT value FROM turnout_xcoms WHERE task_id = 'hear'"))


def test_a_repeated_request_makes_one_run(site, http):
    def post(path, **arguments):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda _: http.post(path, **arguments), range(3)))

    before, key = set(site.runs("hears")), {"Idempotency-Key": "k"}
    assert len({reply.headers["location"] for reply in post("/dags/hears/trigger", data={"once": "k"})}) == 1
    replies = post("/api/v2/dags/hears/dagRuns", json={"logical_date": None, "conf": {"n": 5.0}}, headers=key)
    assert len({reply.json()["dag_run_id"] for reply in replies}) == 1
    assert repr(replies[0].json()["conf"]) == "{'n': 5}"
    assert len(set(site.runs("hears")) - before) == 2
    http.post("/dags/hears/trigger", data={"once": "k", "param.n": "2"})
    assert len(set(site.runs("hears")) - before) == 3

    backfill = {"dag_id": "past", "from_date": "2020-01-01", "to_date": "2020-01-02"}
    assert len({reply.json()["id"] for reply in post("/api/v2/backfills", json=backfill, headers=key)}) == 1
    assert {reply.status_code for reply in post("/variables", data={"once": "k", "key": "twice", "value": "1"})} == {
        303
    }
    assert re.search(
        r"starts 1 scheduled run \(for [\d :-]+\) and 2 queued runs\.", http.get("/dags/past/trigger").text
    )


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("variables", {"key": "tagged", "value": "1"}),
        ("connections", {"connection_id": "tagged", "conn_type": "http"}),
        ("pools", {"name": "tagged", "slots": 1}),
    ],
)
def test_a_client_may_name_what_it_has_read(site, path, body):
    site.http.post(f"/api/v2/{path}", json=body).raise_for_status()
    one, body = f"/api/v2/{path}/tagged", {name: each for name, each in body.items() if name != "name"}
    seen = {"If-Match": site.http.get(one).headers["etag"]}
    assert site.http.patch(one, json=body | {"description": "first"}, headers=seen).is_success
    assert site.http.patch(one, json=body | {"description": "stale"}, headers=seen).status_code == 409
    assert site.http.delete(one, headers=seen).status_code == 409
    assert site.http.get(one).json()["description"] == "first"
    assert site.http.patch(one, json=body | {"description": "last"}).json()["description"] == "last"
    assert site.http.delete(one).is_success


def test_a_client_may_name_the_note_that_it_has_read(site):
    run = f"/api/v2/dags/idle/dagRuns/{site.begin('idle')}"
    for path in (run, f"{run}/taskInstances/first"):
        assert site.http.patch(path, json={"note": "first", "previous_note": ""}).is_success
        assert site.http.patch(path, json={"note": "stale", "previous_note": ""}).status_code == 409
        assert site.http.get(path).json()["note"] == "first"
    site.http.delete(run)
