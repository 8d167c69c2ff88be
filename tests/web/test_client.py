"""Scripts on Airflow's official client, against the real server."""

import inspect
import json
import re
from datetime import UTC, datetime

import pytest
import sqlalchemy
from harness import wait_until
from served import MARKUP, SECRET

from turnout.operations.actor import Actor
from turnout.store.db.database import Database
from turnout.web.api import clear_and_mark

ORDINARY = {"max_tokens": 512, "use_proxy": False, "next_page_token": "abc", "tokenizer": "bpe", "secret_name": "db"}


@pytest.fixture(scope="module")
def airflow():
    import airflow_client.client

    return airflow_client.client


@pytest.fixture
def api(airflow, site):
    """`api.DagRun` is the client's DagRunApi, and so on."""
    client = airflow.ApiClient(airflow.Configuration(host=site.address, access_token=site.token("admin")))

    class Apis:
        def __getattr__(self, name):
            return getattr(airflow, f"{name}Api")(client)

    return Apis()


def day(number):
    return datetime(2020, 1, number, tzinfo=UTC)


def states(reply):
    return {each.task_id: each.state and each.state.value for each in reply.task_instances}


def test_dags_are_listed_filtered_and_paged(api, airflow):
    def ids(**filters):
        return [dag.dag_id for dag in api.DAG.get_dags(**filters).dags]

    assert ids(tags=["sales"]) == ["etl", "fork"]
    assert ids(tags=["sales", "daily"], tags_match_mode="all") == ids(owners=["data"]) == ["etl"]
    assert ids(dag_id_pattern="h%d_n") == ["hidden"]
    assert (ids(dag_id_prefix_pattern="f|hi"), ids(dag_id_prefix_pattern="F|ork")) == (["fork", "form", "hidden"], [])
    assert ids(dag_run_start_date_lt=day(1)) == ids(has_asset_schedule=True) == []
    assert ids(paused=True) == ["idle"]
    assert ids(order_by=["-dag_id"], limit=2, offset=1) == ["idle", "hidden"]
    assert (ids(limit=0), api.DAG.get_dags(limit=0).total_entries) == ([], 8)
    with pytest.raises(airflow.exceptions.BadRequestException, match="cannot be ordered by 'size'"):
        ids(order_by=["size"])
    with pytest.raises(airflow.exceptions.NotFoundException, match="Did you mean 'fork'"):
        api.DAG.get_dag("forks")


def test_a_dag_and_its_tasks_are_described(api):
    details = api.DAG.get_dag_details("daily")
    assert (details.description, details.catchup, details.next_dagrun_run_after.year) == (MARKUP, False, 2100)
    assert api.DAG.get_dag_details("form").params["api_token"]["value"] == "***"
    tasks = {task.task_id: task for task in api.Task.get_tasks("etl").tasks}
    assert (tasks["double"].is_mapped, tasks["double"].downstream_task_ids) == (True, ["report.say"])
    assert api.Task.get_tasks("etl", order_by="-retries").tasks[0].task_id == "report.flaky"
    assert api.Task.get_task("etl", "report.flaky").retries == 1


def test_a_paused_dag_holds_its_run_and_says_why(api, airflow, site):
    def pause(paused):
        return api.DAG.patch_dag("idle", airflow.DAGPatchBody(is_paused=paused), update_mask=["is_paused"]).is_paused

    run_id = site.begin("idle")
    assert states(api.TaskInstance.get_task_instances("idle", run_id)) == {"first": None, "second": None}
    [waiting] = api.TaskInstance.get_task_instance_dependencies("idle", run_id, "first").dependencies
    assert "paused" in waiting.reason
    assert pause(False) is False
    assert site.ended(run_id, "idle") == "success"
    assert pause(True) is True


def test_a_run_is_triggered_and_waited_for(api, airflow):
    body = airflow.TriggerDAGRunPostBody(logical_date=None, conf=ORDINARY | {"dbPassword": SECRET}, note="why not")
    run = api.DagRun.trigger_dag_run("etl", body)
    assert (run.triggered_by.value, run.triggering_user_name, run.note) == ("rest_api", "admin", "why not")
    assert run.conf == ORDINARY | {"dbPassword": "***"}
    with pytest.raises(airflow.exceptions.BadRequestException, match="under 'dbPassword'"):
        api.DagRun.trigger_dag_run("etl", airflow.TriggerDAGRunPostBody(logical_date=None, conf=run.conf))
    reply = api.DagRun.wait_dag_run_until_finished("etl", run.dag_run_id, 3600, result=["double"])
    last = json.loads(reply.splitlines()[-1]) if isinstance(reply, str) else reply
    assert last == {"state": "success", "results": {"double": [2, 4, 6]}}
    assert api.DagRun.get_dag_run("etl", run.dag_run_id).duration > 0


def test_a_bad_trigger_is_refused_as_airflow_would(api, airflow, site):
    def trigger(dag_id, **body):
        api.DagRun.trigger_dag_run(dag_id, airflow.TriggerDAGRunPostBody(logical_date=None, **body))

    with pytest.raises(airflow.exceptions.ConflictException, match="already has a run"):
        trigger("hidden", dag_run_id=site.finished("hidden"))
    with pytest.raises(airflow.exceptions.BadRequestException, match="param 'arm'"):
        trigger("fork", conf={"arm": "middle"})
    with pytest.raises(airflow.exceptions.NotFoundException):
        trigger("nothing")
    for body in ({}, {"logical_date": None, "colour": "red"}):
        reply = site.http.post("/api/v2/dags/etl/dagRuns", json=body)
        assert (reply.status_code, set(reply.json()["detail"][0])) == (422, {"type", "loc", "msg", "input"})


def test_runs_are_filtered_ordered_and_walked_by_cursor(api, site):
    made = [site.finished("daily", logical_date=day(number).isoformat()) for number in (3, 1, 2)]

    def listed(dag_id="daily", **more):
        return api.DagRun.get_dag_runs(dag_id, logical_date_gte=day(1), logical_date_lte=day(3), **more)

    def walked(**more):
        found, cursor = [], ""
        while cursor is not None:
            page = listed(cursor=cursor, limit=2, **more)
            found, cursor = found + [run.dag_run_id for run in page.dag_runs], page.next_cursor
        return found

    assert [run.dag_run_id for run in listed("~").dag_runs] == walked() == made
    assert walked(order_by=["-id"]) == made[::-1]
    assert walked(order_by=["-logical_date"]) == [made[0], made[2], made[1]]
    assert (listed(state=["success"], limit=1).total_entries, listed(run_type=["scheduled"]).total_entries) == (3, 0)
    for name, some, none in [
        ("run_id_prefix_pattern", "x|r", "R"),
        ("dag_id_pattern", "x|A_L", "daily\\"),
        ("triggering_user_name_pattern", "dmi", "other"),
        ("updated_at_gte", day(1), datetime(2200, 1, 1, tzinfo=UTC)),
    ]:
        assert [listed(**{name: each}).total_entries for each in (some, none)] == [3, 0], name
    again = site.http.post("/api/v2/dags/daily/dagRuns", json={"logical_date": day(1).isoformat(), "dag_run_id": "x"})
    assert (again.status_code, made[1] in again.json()["detail"]["message"]) == (409, True)


@pytest.mark.parametrize(
    ("kind", "method", "path"),
    [
        ("DAG", "get_dags", "/dags"),
        ("DagRun", "get_dag_runs", "/dags/{dag_id}/dagRuns"),
        ("TaskInstance", "get_task_instances", "/dags/{dag_id}/dagRuns/{run_id}/taskInstances"),
        ("XCom", "get_xcom_entries", "/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/xcomEntries"),
        ("Variable", "get_variables", "/variables"),
        ("Connection", "get_connections", "/connections"),
        ("Pool", "get_pools", "/pools"),
        ("Backfill", "list_backfills", "/backfills"),
        ("ImportError", "get_import_errors", "/importErrors"),
    ],
)
def test_no_filter_of_the_client_is_ignored(api, site, kind, method, path):
    described = site.http.get("/openapi.json").json()["paths"][f"/api/v2{path}"]["get"]["parameters"]
    offered = {name for name in inspect.signature(getattr(getattr(api, kind), method)).parameters if name[0] != "_"}
    for name in offered - {each["name"] for each in described} - {"dag_run_id"}:
        reply = site.http.get("/api/v2" + re.sub("{.*?}", "~", path), params={name: "1"})
        assert (reply.status_code, reply.json()) == (400, {"detail": f"Turnout cannot filter this list by {name}."})


def test_task_instances_with_their_indexes_and_tries(api, airflow, site):
    run_id, tasks = site.finished("etl"), api.TaskInstance
    assert tasks.get_task_instances("etl", run_id, pool=["default_pool"]).total_entries == 6
    assert tasks.get_task_instances("etl", run_id, pool=["narrow"]).total_entries == 0
    assert states(tasks.get_task_instances("~", run_id, try_number=[2])) == {"report.flaky": "success"}
    assert set(states(tasks.get_task_instances("etl", run_id, task_group_id="report"))) == {
        "report.say",
        "report.flaky",
    }
    assert set(states(tasks.get_task_instances("etl", run_id, operator=["BashOperator"]))) == {"report.say"}
    for nothing in ({"queue": ["gpu"]}, {"run_id_pattern": "other"}, {"task_display_name_prefix_pattern": "say"}):
        assert tasks.get_task_instances("etl", run_id, **nothing).total_entries == 0
    page = tasks.get_task_instances("etl", run_id, limit=4, cursor="")
    assert len(tasks.get_task_instances("etl", run_id, cursor=page.next_cursor).task_instances) == 2
    assert [each.map_index for each in tasks.get_mapped_task_instances("etl", run_id, "double").task_instances] == [
        0,
        1,
        2,
    ]
    assert tasks.get_mapped_task_instance("etl", run_id, "double", 2).state.value == "success"
    with pytest.raises(airflow.exceptions.NotFoundException, match="is mapped"):
        tasks.get_task_instance("etl", run_id, "double")
    tries = tasks.get_task_instance_tries("etl", run_id, "report.flaky").task_instances
    assert [(each.try_number, each.state.value) for each in tries] == [(1, "failed"), (2, "success")]
    batch = airflow.TaskInstancesBatchBody(
        dag_run_ids=[run_id], task_ids=["double"], page_limit=2, order_by="-map_index"
    )
    found = tasks.get_task_instances_batch("~", "~", batch)
    assert ([each.map_index for each in found.task_instances], found.total_entries) == ([2, 1], 3)


def test_xcoms_come_as_json_and_without_secrets(api, site):
    run_id = site.finished("etl")

    def value(task_id, key, **more):
        reply = api.XCom.get_xcom_entry_without_preload_content("etl", task_id, run_id, key, **more)
        return json.loads(reply.data)["value"]

    assert [each.key for each in api.XCom.get_xcom_entries("etl", run_id, "numbers").xcom_entries] == [
        "login",
        "return_value",
    ]
    assert api.XCom.get_xcom_entry("etl", "numbers", run_id, "return_value").actual_instance.value == [1, 2, 3]
    assert value("double", "return_value", map_index=1, stringify=True) == "4"
    assert value("numbers", "login") == {"user": "u", "password": "***"}
    every = api.XCom.get_xcom_entries("~", run_id, "~", xcom_key_prefix_pattern="return", order_by=["-map_index"])
    assert [(each.task_id, each.map_index) for each in every.xcom_entries[:2]] == [("double", 2), ("double", 1)]


def test_a_branch_shows_its_decision_as_airflows_xcom(site):
    path = f"/api/v2/dags/fork/dagRuns/{site.finished('fork')}/taskInstances/choose/xcomEntries"
    assert [each["key"] for each in site.http.get(path).json()["xcom_entries"]] == ["return_value", "skipmixin_key"]
    assert site.http.get(f"{path}/skipmixin_key").json()["value"] == {"followed": ["left"]}


def test_a_log_is_followed_by_its_token(api, airflow, site):
    run_id = site.begin("held")
    site.reached(f"hold-{run_id}")

    def events(log):
        return [line.event for line in log.content.actual_instance]

    first = api.TaskInstance.get_log("held", run_id, "hold", 1)
    assert events(first)[-1] == "Before the gate"
    assert api.Pool.get_pool("narrow").running_slots >= 1
    assert states(api.TaskInstance.get_task_instances("~", run_id, pool=["narrow"])) == {"hold": "running"}
    for order, expected in [("start_date", ["hold", "last"]), ("-start_date", ["last", "hold"])]:
        assert list(states(api.TaskInstance.get_task_instances("held", run_id, order_by=[order]))) == expected
    assert "held" in [dag.dag_id for dag in api.DAG.get_dags(dag_run_state=["running"]).dags]
    assert "daily" not in [dag.dag_id for dag in api.DAG.get_dags(dag_run_state=["running"]).dags]
    site.open(f"hold-{run_id}"), site.open(f"again-{run_id}")
    site.ended(run_id, "held")
    rest = api.TaskInstance.get_log("held", run_id, "hold", 1, token=first.continuation_token)
    assert (events(rest)[0], rest.continuation_token) == ("After the gate", None)
    with pytest.raises(airflow.exceptions.NotFoundException):
        api.TaskInstance.get_log("held", run_id, "hold", 2)
    assert "has no log" in events(api.TaskInstance.get_log("held", run_id, "last", 0))[0]
    path = f"/api/v2/dags/held/dagRuns/{run_id}/taskInstances/hold/logs/1"
    lines = site.http.get(path, headers={"Accept": "application/x-ndjson"}).text.splitlines()
    assert [json.loads(line)["event"] for line in lines] == events(first) + events(rest)
    assert site.http.get(path, headers={"Accept": "text/plain"}).status_code == 406


def test_clearing_is_dry_and_only_of_failures_unless_told(api, airflow, site):
    run_id = site.finished("hidden")

    def clear(**more):
        body = airflow.ClearTaskInstancesBody(dag_run_id=run_id, **more)
        return states(api.TaskInstance.post_clear_task_instances("hidden", body))

    assert clear() == {"broken": "failed", "after": "upstream_failed"}
    assert site.tasks(run_id, "hidden", "try_number")["broken"] == 1
    named = [airflow.ClearTaskInstancesBodyTaskIdsInner("after")]
    assert set(clear(task_ids=named, include_downstream=True, only_failed=False)) == {"after", "tidy"}
    assert clear(dry_run=False, note="again") == {"broken": None, "after": None}
    wait_until(lambda: site.tasks(run_id, "hidden", "try_number")["broken"] == 2)
    site.ended(run_id, "hidden")
    assert api.TaskInstance.get_task_instance("hidden", run_id, "broken").note == "again"
    api.DagRun.clear_dag_run_without_preload_content("hidden", run_id, airflow.DAGRunClearBody(dry_run=False))
    wait_until(lambda: site.tasks(run_id, "hidden", "try_number")["broken"] == 3)


def test_marking_a_failure_as_a_success_frees_what_it_stopped(api, airflow, site):
    run_id, body = site.finished("hidden"), airflow.PatchTaskInstanceBody(new_state="success")
    assert states(api.TaskInstance.patch_task_instance_dry_run("hidden", run_id, "broken", body)) == {
        "broken": "failed"
    }
    assert states(api.TaskInstance.patch_task_instance("hidden", run_id, "broken", body)) == {"broken": "success"}
    wait_until(lambda: site.tasks(run_id, "hidden")["after"] == "success")
    assert "admin marked it" in site.http.get(f"/api/v2/dags/hidden/dagRuns/{run_id}/taskInstances/broken/why").text


def test_one_index_is_marked(api, airflow, site):
    run_id, body = site.finished("etl"), airflow.PatchTaskInstanceBody(new_state="failed")
    api.TaskInstance.patch_task_instance_by_map_index("etl", run_id, "double", 1, body)
    assert [key for key, state in site.tasks(run_id, "etl").items() if state == "failed"] == ["double[1]"]


def test_a_running_run_is_failed_and_only_then_deleted(api, airflow, site):
    run_id = site.begin("held")
    site.reached(f"hold-{run_id}")
    with pytest.raises(airflow.exceptions.ConflictException):
        api.DagRun.delete_dag_run("held", run_id)
    run = api.DagRun.patch_dag_run("held", run_id, airflow.DAGRunPatchBody(state="failed", note="stuck"))
    assert (run.state.value, run.note) == ("failed", "stuck")
    assert site.tasks(run_id, "held") == {"hold": "failed", "last": "skipped"}
    wait_until(lambda: site.http.delete(f"/api/v2/dags/held/dagRuns/{run_id}").status_code == 204)
    assert run_id not in site.runs("held")


def test_a_run_ends_in_the_state_that_it_is_given(site):
    def mark(dag_id, run_id, state):
        return site.http.patch(f"/api/v2/dags/{dag_id}/dagRuns/{run_id}", json={"state": state}).json()["state"]

    clean, waiting = site.finished("daily"), site.begin("idle")
    assert [mark("daily", clean, state) for state in ("failed", "success")] == ["failed", "success"]
    assert [mark("idle", waiting, state) for state in ("success", "queued", "success")] == [
        "success",
        "queued",
        "success",
    ]
    assert mark("daily", clean, "failed") == "failed"
    mark("daily", clean, "queued")
    assert (site.ended(clean, "daily"), site.tasks(clean, "daily", "try_number")) == ("success", {"only": 1})


def test_waiting_for_a_run_that_is_deleted_says_so(site):
    path = f"/api/v2/dags/idle/dagRuns/{site.begin('idle')}"
    with site.http.stream("GET", f"{path}/wait?interval=3600") as reply:
        lines = reply.iter_lines()
        assert json.loads(next(lines)) == {"state": "queued"}
        site.http.delete(path).raise_for_status()
        assert list(map(json.loads, lines)) == [{"state": None, "detail": "The run has been deleted."}]


def test_clearing_failures_in_all_runs_reads_only_runs_that_have_some(site, monkeypatch):
    monkeypatch.setenv("TURNOUT_HOME", str(site.home))
    failed, clean = site.finished("daily"), site.finished("daily")
    site.http.patch(f"/api/v2/dags/daily/dagRuns/{failed}/taskInstances/only", json={"new_state": "failed"})

    def cleared():
        with Database() as db:
            statements = []
            sqlalchemy.event.listen(db.connection, "before_execute", lambda _, each, *__: statements.append(each))
            reply = clear_and_mark.clear_task_instances(Actor.command_line(), db, "daily", clear_and_mark.Clearing())
            return [each.dag_run_id for each in reply.task_instances], len(statements)

    # The first call also reads the snapshot of the code, which is then cached.
    cleared()
    before = cleared()
    site.http.delete(f"/api/v2/dags/daily/dagRuns/{clean}").raise_for_status()
    assert (before[0], cleared()) == ([failed], before)


def test_variables(api, airflow, site):
    body = airflow.VariableBody(key="a/b", value=json.dumps({"token": SECRET, "n": 1}), description="kept")
    assert json.loads(api.Variable.post_variable(body).value) == {"token": "***", "n": 1}
    with pytest.raises(airflow.exceptions.ConflictException):
        api.Variable.post_variable(body)
    changed = api.Variable.patch_variable("a/b", airflow.VariableBody(key="a/b", value={"token": "***", "n": 2}))
    assert changed.description == "kept"
    assert json.loads(site("variables", "get", "a/b").stdout) == {"token": SECRET, "n": 2}
    assert [each.key for each in api.Variable.get_variables(variable_key_pattern="a/").variables] == ["a/b"]
    api.Variable.delete_variable("a/b")
    with pytest.raises(airflow.exceptions.NotFoundException):
        api.Variable.get_variable("a/b")


def test_connections(api, airflow, site):
    extra = json.dumps({"api_key": SECRET, "region": "eu"})
    made = api.Connection.post_connection(
        airflow.ConnectionBody(connection_id="db", conn_type="postgres", schema="s", password=SECRET, extra=extra)
    )
    assert (made.password, made.var_schema, json.loads(made.extra)) == ("***", "s", {"api_key": "***", "region": "eu"})
    body = airflow.ConnectionBody(connection_id="db", conn_type="mysql", port=1, password="***", extra=made.extra)
    changed = api.Connection.patch_connection("db", body, update_mask=["port", "password", "extra"])
    assert (changed.port, changed.conn_type) == (1, "postgres")
    [stored] = site.rows("connections", "get", "db")
    assert (stored["password"], stored["extra_dejson"]["api_key"]) == (SECRET, SECRET)
    assert "db" in [each.connection_id for each in api.Connection.get_connections().connections]
    api.Connection.delete_connection("db")
    with pytest.raises(airflow.exceptions.NotFoundException):
        api.Connection.get_connection("db")


def test_pools(api, airflow):
    assert api.Pool.post_pool(airflow.PoolBody(name="gpu", slots=2)).open_slots == 2
    assert api.Pool.patch_pool("gpu", airflow.PoolPatchBody(pool="gpu", slots=3, include_deferred=True)).slots == 3
    assert {"default_pool", "gpu"} <= {pool.name for pool in api.Pool.get_pools().pools}
    api.Pool.delete_pool("gpu")
    with pytest.raises(airflow.exceptions.BadRequestException):
        api.Pool.delete_pool("default_pool")


def test_backfills(api, airflow):
    def body(first, last):
        return airflow.BackfillPostBody(dag_id="daily", from_date=day(first), to_date=day(last))

    planned = api.Backfill.create_backfill_dry_run(body(10, 12)).backfills
    assert [each.logical_date for each in planned] == [day(10), day(11), day(12)]
    api.DAG.patch_dag("daily", airflow.DAGPatchBody(is_paused=True))
    held = api.Backfill.create_backfill(body(10, 12))
    with pytest.raises(airflow.exceptions.ConflictException):
        api.Backfill.create_backfill(body(20, 21))
    assert api.Backfill.pause_backfill(held.id).is_paused
    assert not api.Backfill.unpause_backfill(held.id).is_paused
    assert api.Backfill.cancel_backfill(held.id).completed_at
    api.DAG.patch_dag("daily", airflow.DAGPatchBody(is_paused=False))
    second = api.Backfill.create_backfill(body(20, 21))
    wait_until(lambda: api.Backfill.get_backfill(second.id).completed_at)
    assert api.DagRun.get_dag_run("daily", f"backfill__{day(20).isoformat()}").state.value == "success"
    assert api.Backfill.list_backfills("daily").total_entries == 2


def test_import_errors_health_and_version(api, site):
    [error] = api.ImportError.get_import_errors().import_errors
    assert MARKUP in api.ImportError.get_import_error(error.import_error_id).stack_trace
    health = api.Monitor.get_health()
    assert (health.metadatabase.status, health.scheduler.status) == ("healthy", "healthy")
    assert api.Version.get_version().version == site("version").stdout.strip()
