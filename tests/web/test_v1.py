"""Airflow 2's REST API. tests/environments has a script on its official client."""

import ast
import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
from fastapi import HTTPException
from harness import wait_until
from served import MARKUP, PASSWORD, SECRET

from turnout.core.errors import UserError
from turnout.store.users import UserRecord
from turnout.web.api_v1.common import Batch
from turnout.web.auth import authentication


@pytest.fixture(scope="module")
def v1(site):
    auth = ("admin", site.passwords["admin"])
    with httpx.Client(
        base_url=f"{site.address}/api/v1", auth=auth, timeout=60, verify=False, trust_env=False
    ) as client:
        yield client


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(reply, status=400):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    assert (sorted(reply.json()), reply.json()["status"]) == (["detail", "status", "title", "type"], status)
    return reply.json()["detail"]


def task_ids(reply):
    return sorted(each["task_id"] for each in ok(reply)["task_instances"])


def test_a_password_holds_until_it_changes_or_its_user_goes(site):
    def status(password, path="/api/v1/pools"):
        return site.client().get(path, auth=("polling", password)).status_code

    site.add_user("polling", "Viewer")
    assert [status(PASSWORD), status(PASSWORD), status("wrong"), status(PASSWORD)] == [200, 200, 401, 200]
    assert (status(PASSWORD, "/api/v1/variables"), status(PASSWORD, "/api/v2/pools")) == (403, 401)
    site("users", "reset-password", "-u", "polling", "-p", "pä:ss")
    assert (status(PASSWORD), status("pä:ss")) == (401, 200)
    as_requests_sends_it = base64.b64encode("polling:pä:ss".encode("latin-1")).decode()
    assert site.client().get("/api/v1/pools", headers={"Authorization": f"Basic {as_requests_sends_it}"}).is_success
    site("users", "delete", "-u", "polling")
    assert status("pä:ss") == 401


def test_a_known_password_is_not_hashed_again_and_does_not_undo_the_throttle(monkeypatch):
    user, hashed = UserRecord("ann", ("Viewer",), "hash"), []

    def authenticate(db, username, password):
        hashed.append(password)
        return user if password == "right" else None

    async def read(query):
        return query(None)

    async def status(password):
        try:
            await authenticator.check_password(
                SimpleNamespace(client=None, scope={"path": "/"}), "ann", password, is_repeated=True
            )
        except HTTPException as error:
            return error.status_code
        return 200

    async def statuses():
        return [await status(each) for each in ["right", "wrong"] * 6]

    monkeypatch.setattr(authentication, "Tokens", lambda: None)
    monkeypatch.setattr(authentication.accounts, "authenticate", authenticate)
    monkeypatch.setattr(authentication.users, "get", lambda db, username: user)
    authenticator = authentication.Authenticator(SimpleNamespace(read=read))
    # A browser's fixtures may hold this thread's event loop.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, statuses()).result() == [200, 401] * 5 + [429, 429]
    assert hashed == ["right"] + ["wrong"] * 5


def test_errors_have_the_form_of_airflow_2(site, v1):
    for header in ("", "Basic", "Basic é", "Basic a"):
        anonymous = site.client().get("/api/v1/dags", headers={"Authorization": header.encode()})
        assert refusal(anonymous, 401)
        assert anonymous.headers["www-authenticate"].startswith("Basic ")
    assert v1.get("/dags/forks").json()["type"].endswith("/Errors/NotFound")
    assert "does not have the route GET /api/v1/users." in refusal(v1.get("/users"), 404)
    assert "does not have the route" in refusal(v1.get("/dags/etl/dagRuns/r/taskInstances/t/links"), 404)
    assert "does not have the route POST" in refusal(v1.post("/connections/test"), 405)
    assert refusal(v1.get("/dags?limit=x")).startswith("limit: ")
    assert refusal(v1.get("/dags?tag=sales")) == "This route has no parameter 'tag'. Did you mean 'tags'?"
    assert refusal(v1.get("/pools/narrow?limit=1")) == "This route has no parameter 'limit'."
    assert "'executor'" in refusal(v1.get("/dags/~/dagRuns/~/taskInstances?executor=x"))
    assert "executor" in refusal(v1.post("/dags/~/dagRuns/~/taskInstances/list", json={"executor": ["x"]}))
    assert "cannot be ordered by 'conf'" in refusal(v1.get("/dags/~/dagRuns?order_by=conf"))
    assert SECRET not in refusal(v1.post("/connections", json={"password": SECRET}))
    assert "own pages" in refusal(v1.post("/dags/idle/dagRuns", json={}, headers={"Sec-Fetch-Site": "cross-site"}), 403)


def test_health_and_version_need_no_login(site):
    health = ok(site.client().get("/health?from=probe"))
    assert {name: part["status"] for name, part in health.items()} == dict.fromkeys(
        ["metadatabase", "scheduler", "triggerer", "dag_processor"], "healthy"
    )
    assert ok(site.client().get("/api/v1/version"))["version"] == "2.11.2"


def test_dags_are_filtered_and_cut_to_fields(v1):
    def ids(query):
        return [dag["dag_id"] for dag in ok(v1.get(f"/dags?{query}"))["dags"]]

    assert ids("tags=daily,none") == ids("tags=none&tags=daily") == ids("dag_id_pattern=TL&limit=0") == ["etl"]
    assert ids("tags=sales&order_by=-dag_id&offset=1&limit=1") == ["etl"]
    assert ok(v1.get("/dags/daily?fields=next_dagrun,schedule_interval")) == {
        "next_dagrun": "2100-01-01T00:00:00+00:00",
        "schedule_interval": {"__type": "CronExpression", "value": "0 0 * * *"},
    }
    assert "no field 'size'" in refusal(v1.get("/dags/daily?fields=size"))
    assert ok(v1.get("/dags/form/details"))["params"]["api_token"]["value"] == "***"
    assert SECRET not in v1.get("/dags/form/tasks").text
    assert refusal(v1.patch("/dags", json={"is_paused": True})) == "dag_id_pattern: Field required."
    for paused in (True, False):
        changed = ok(v1.patch("/dags?dag_id_pattern=dail&update_mask=is_paused", json={"is_paused": paused}))
        assert [(dag["dag_id"], dag["is_paused"]) for dag in changed["dags"]] == [("daily", paused)]


def test_runs_go_by_their_execution_date(site, v1):
    def trigger(day, **headers):
        body = {"execution_date": f"2018-01-0{day}T00:00:00Z", "conf": {"password": SECRET}}
        return v1.post("/dags/hidden/dagRuns", json=body, headers=headers)

    first, second = ok(trigger(1)), ok(trigger(2, **{"Idempotency-Key": "second"}))
    assert (first["dag_run_id"], first["conf"]) == ("manual__2018-01-01T00:00:00+00:00", {"password": "***"})
    assert first["execution_date"] == first["logical_date"] == "2018-01-01T00:00:00+00:00"
    assert ok(trigger(2, **{"Idempotency-Key": "second"}))["dag_run_id"] == second["dag_run_id"]
    assert "already exists" in refusal(trigger(2), 409)
    two_dates = {"execution_date": "2018-01-03T00:00:00Z", "logical_date": "2018-01-04T00:00:00Z"}
    assert "differ" in refusal(v1.post("/dags/hidden/dagRuns", json=two_dates))
    assert [site.ended(run["dag_run_id"], "hidden") for run in (first, second)] == ["success"] * 2

    dates = {"execution_date_gte": "2018-01-01T00:00:00+00:00", "execution_date_lte": "2018-01-02T00:00:00+00:00"}
    query = "&".join(map("=".join, dates.items()))
    listed = ok(
        v1.get(f"/dags/~/dagRuns?{query}&state=failed,success&order_by=-execution_date&limit=1&fields=dag_run_id")
    )
    assert listed == {"dag_runs": [{"dag_run_id": second["dag_run_id"]}], "total_entries": 2}
    batch = dates | {"dag_ids": ["hidden"], "states": ["success"], "order_by": "-execution_date", "page_offset": 1}
    assert [run["dag_run_id"] for run in ok(v1.post("/dags/~/dagRuns/list", json=batch))["dag_runs"]] == [
        first["dag_run_id"]
    ]
    assert (
        task_ids(v1.post("/dags/~/dagRuns/~/taskInstances/list", json=dates | {"state": ["failed"]})) == ["broken"] * 2
    )
    assert ok(v1.get("/dags/nothing/dagRuns")) == {"dag_runs": [], "total_entries": 0}


def test_a_batch_is_whole_or_refused(site, v1):
    source = (
        "with DAG('wide', is_paused_upon_creation=False):\n    [EmptyOperator(task_id=f't{n}') for n in range(101)]"
    )
    site("run", site.write(f"from airflow.operators.empty import EmptyOperator\n{source}", "../wide.py"))
    batch = {"dag_ids": ["wide"], "page_limit": 100_000}
    assert len(task_ids(v1.post("/dags/~/dagRuns/~/taskInstances/list", json=batch))) == 101
    assert len(task_ids(v1.get("/dags/wide/dagRuns/~/taskInstances"))) == 100
    assert {"state": "success", "count": 1} in ok(v1.get("/dagStats?dag_ids=wide"))["dags"][0]["stats"]
    assert (v1.delete("/dags/wide").status_code, v1.delete("/dags/wide").status_code) == (204, 404)
    with pytest.raises(UserError, match="at most 10,000 entries"):
        Batch(page_limit=100_000).size(10_001)


def test_a_log_is_followed_by_its_token(site, v1):
    def read(token=""):
        reply = ok(v1.get(log, params={"token": token}, headers={"Accept": "application/json"}))
        [(_, text)], token = ast.literal_eval(reply["content"]), reply["continuation_token"]
        return text, token, json.loads(base64.urlsafe_b64decode(token.partition(".")[0] + "=="))["end_of_log"]

    def updated(query):
        return task_ids(v1.get(f"/dags/held/dagRuns/{run_id}/taskInstances?{query}"))

    run_id = site.begin("held")
    log = f"/dags/held/dagRuns/{run_id}/taskInstances/hold/logs/1"
    wait_until(lambda: "Before the gate" in read()[0])
    first, token, has_ended = read()
    assert (has_ended, v1.get(log).text) == (False, first)
    assert v1.get(log.replace("hold/", "last/")).text == f"last has no try 1 in {run_id}.\n"
    between = datetime.now(UTC).isoformat()
    assert (updated(f"updated_at_gte={between}"), updated(f"updated_at_lte={between}")) == ([], ["hold", "last"])
    site.open(f"hold-{run_id}")
    site.open(f"again-{run_id}")
    site.ended(run_id, "held")
    rest, token, has_ended = read(token)
    assert (first + rest, "After the gate" in rest, has_ended, read(token)[0]) == (v1.get(log).text, True, True, "")
    assert (updated(f"updated_at_gte={between}"), updated(f"updated_at_lte={between}")) == (["hold", "last"], [])
    assert "continuation_token" in refusal(v1.get(log, params={"token": "é"}))


def test_quotes_in_a_log_survive_its_repr(site, v1):
    log = f"/dags/markup/dagRuns/{site.finished('markup')}/taskInstances/shout/logs/1"
    content = ok(v1.get(log, headers={"Accept": "application/json"}))["content"]
    assert (ast.literal_eval(content), MARKUP in v1.get(log).text) == ([("", v1.get(log).text)], True)


def test_clearing_and_marking_are_dry_runs_by_default(site, v1):
    def states():
        return {each["task_id"]: (each["state"], each["try_number"]) for each in ok(v1.get(tasks))["task_instances"]}

    def clear(**body):
        return v1.post("/dags/hidden/clearTaskInstances", json={"dag_run_id": run_id} | body)

    run_id = site.finished("hidden", logical_date="2018-02-01T00:00:00Z")
    tasks, date = f"/dags/hidden/dagRuns/{run_id}/taskInstances", "2018-02-01T00:00:00+00:00"
    before, marking = states(), {"task_id": "broken", "execution_date": date, "new_state": "success"}
    assert task_ids(clear()) == ["after", "broken"]
    assert task_ids(v1.post(f"/dags/hidden/dagRuns/{run_id}/clear", json={})) == ["after", "broken", "tidy"]
    assert task_ids(v1.post("/dags/hidden/updateTaskInstancesState", json=marking)) == ["broken"]
    reference = {"task_id": "broken", "dag_id": "hidden", "dag_run_id": run_id, "execution_date": date}
    assert ok(v1.patch(f"{tasks}/broken", json={"new_state": "success"})) == reference
    assert "has ended" in refusal(clear(dry_run=False, reset_dag_runs=False))
    for contradiction in ({"only_running": True}, {"start_date": date}, {"task_ids": []}):
        assert refusal(clear(dry_run=False, **contradiction))
    assert states() == before

    assert task_ids(clear(dry_run=False)) == ["after", "broken"]
    wait_until(lambda: states()["broken"] == ("failed", 2))
    site.ended(run_id, "hidden")
    assert task_ids(v1.post("/dags/hidden/updateTaskInstancesState", json=marking | {"dry_run": False})) == ["broken"]
    wait_until(lambda: states()["after"][0] == "success")


def test_a_clearing_follows_a_marker_only_with_include_subdags(site, v1):
    source = """
        from airflow.sensors.external_task import ExternalTaskMarker

        with DAG("marking"):
            ExternalTaskMarker(task_id="marker", external_dag_id="hidden", external_task_id="tidy")
    """
    site.finished("hidden", logical_date="2018-03-01T00:00:00Z")
    site("run", site.write(source, "../marking.py"), "--logical-date", "2018-03-01T00:00:00Z")
    bodies = ({"only_failed": False}, {"only_failed": False, "include_subdags": True})
    cleared = [task_ids(v1.post("/dags/marking/clearTaskInstances", json=body)) for body in bodies]
    assert cleared == [["marker"], ["marker", "tidy"]]
    assert v1.delete("/dags/marking").status_code == 204


def test_entries_are_changed_in_part_and_keep_their_secrets(site, v1):
    assert ok(v1.post("/variables", json={"key": "v1/token", "value": "old"}))["value"] == "***"
    assert ok(v1.post("/variables", json={"key": "v1/token", "value": SECRET}))["value"] == "***"
    change = {"key": "v1/token", "value": "unused", "description": "d"}
    assert ok(v1.patch("/variables/v1%2Ftoken?update_mask=description", json=change))["description"] == "d"
    assert refusal(v1.patch("/variables/v1%2Ftoken", json=change, headers={"If-Match": '"stale"'}), 409)
    assert site("variables", "get", "v1/token").stdout == f"{SECRET}\n"

    connection = {"connection_id": "v1", "conn_type": "http", "login": "ann", "password": SECRET}
    assert "password" not in ok(v1.post("/connections", json=connection))
    assert refusal(v1.post("/connections", json=connection), 409)
    assert "does not have" in refusal(v1.patch("/connections/v1?update_mask=host,password", json={"host": "h"}))
    changed = ok(v1.patch("/connections/v1", json={"host": "h"}))
    assert (changed["conn_type"], changed["host"], changed["login"]) == ("http", "h", "ann")
    assert site.http.get("/api/v2/connections/v1").json()["password"] == "***"

    assert ok(v1.post("/pools", json={"name": "v1", "slots": 1}))["open_slots"] == 1
    assert ok(v1.patch("/pools/v1?update_mask=slots", json={"name": "unused", "slots": 999}))["slots"] == 999
    assert "cannot be renamed" in refusal(v1.patch("/pools/v1", json={"name": "other", "slots": 2}))
    assert ok(v1.get("/pools?order_by=-slots"))["pools"][0]["name"] == "v1"
    assert [v1.delete(path).status_code for path in ("/variables/v1%2Ftoken", "/connections/v1", "/pools/v1")] == [
        204
    ] * 3


def test_datasets_are_named_by_uri(site, v1):
    source = """
        from airflow.datasets import Dataset

        with DAG("waiting", schedule=[Dataset("s3://lake/a"), Dataset("s3://lake/b")]):
            noting("read")
    """
    site.add_dag(source, "waiting.py")
    wait_until(lambda: v1.get("/datasets/s3%3A%2F%2Flake%2Fa").is_success)
    assert ok(v1.get("/dags/waiting/details"))["dataset_expression"] == {"all": ["s3://lake/a", "s3://lake/b"]}
    assert "no asset at 's3://lake/c'" in refusal(v1.post("/datasets/events", json={"dataset_uri": "s3://lake/c"}), 404)
    event = ok(v1.post("/datasets/events", json={"dataset_uri": "s3://lake/a", "extra": {"token": SECRET}}))
    assert event["extra"] == {"token": "***", "from_rest_api": True}
    assert ok(v1.get("/datasets/events", params={"dataset_id": event["dataset_id"]}))["dataset_events"] == [event]
    queue, queued = (
        "/dags/waiting/datasets/queuedEvent",
        {"dag_id": "waiting", "uri": "s3://lake/a", "created_at": event["timestamp"]},
    )
    assert ok(v1.get(f"{queue}/s3://lake/a")) == queued
    assert ok(v1.get("/datasets/queuedEvent/s3://lake/a")) == {"queued_events": [queued], "total_entries": 1}
    assert refusal(v1.delete(f"{queue}?before=2020-01-01T00:00:00+00:00"), 404)
    assert (v1.delete(queue).status_code, v1.get(queue).status_code) == (204, 404)
    [entry] = ok(v1.get("/eventLogs?dag_id=waiting&order_by=-execution_date"))["event_logs"]
    assert (entry["owner"], entry["extra"]) == ("admin", "deleted the queued events of s3://lake/a")
