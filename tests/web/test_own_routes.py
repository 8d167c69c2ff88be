"""Why, check, simulate, metrics, and the document of it all."""

import json
import re
import socket
from contextlib import ExitStack

import pytest
from harness import PATIENCE_SECONDS, ROOT, wait_until
from prometheus_client.parser import text_string_to_metric_families

from turnout import dag_folder
from turnout.core.errors import UserError
from turnout.core.graph import Graph
from turnout.operations.dags.inspector import Inspector
from turnout.store.versions import Version


def test_why_gives_what_the_command_gives(site):
    run_id = site.finished("fork")
    reply = site.http.get(f"/api/v2/dags/fork/dagRuns/{run_id}/taskInstances/join/why").json()
    assert "the branch choose returned 'left'" in reply["text"]
    assert reply == json.loads(site("why", "fork", "join", "-r", run_id, "--json").stdout)


def test_a_success_with_failed_tasks_says_so(site):
    path = f"/api/v2/dags/hidden/dagRuns/{site.finished('hidden')}"
    run = site.http.get(path).json()
    assert (run["state"], run["has_failed_tasks"]) == ("success", True)
    assert "ZeroDivisionError" in site.http.get(f"{path}/why").json()["text"]


def test_check_finds_the_skipped_join(site):
    report = site.http.get("/api/v2/dags/fork/check").json()
    assert (report["never_runs"], report["findings"][0]["task_id"]) == (["join"], "join")


def test_simulate_and_its_page_take_a_conf_and_an_index_beyond_the_default(site):
    site.add_dag(
        "with DAG('sized'):\n    task(print).expand(end=task(lambda params: params['ends'], task_id='ends')())",
        "sized.py",
    )
    wait_until(lambda: site.http.get("/api/v2/dags/sized").is_success)

    def simulate(**scenario):
        return site.http.post("/api/v2/dags/sized/simulate", json=scenario)

    assert [each["state"] for each in simulate(fail=["print[3]"]).json()["tasks"]] == ["success"] * 4 + ["failed"]
    assert "Its last is 2." in simulate(fail=["print[3]"], conf={"ends": [1, 2, 3]}).text
    assert "<title>print: 1 failed, 3 success" in site.http.get("/dags/sized/what-if?fail=print[3]").text
    page = site.http.get("/dags/sized/what-if", params={"conf": '{"ends": [1, 2, 3]}', "task": "print"}).text
    viewer = site.client("Viewer")
    assert viewer.post("/api/v2/dags/sized/simulate", json={"conf": {}}).status_code == 403
    assert viewer.get("/dags/sized/what-if?conf={}").status_code == 403
    assert "By the conf: ends gives 3 items." in page
    assert "fail=print%5B2%5D&amp;task=print&amp;conf=" in page


def test_simulate_follows_the_scenario_and_refuses_a_slip(site):
    def simulate(**scenario):
        return site.http.post("/api/v2/dags/fork/simulate", json=scenario)

    tasks = simulate(choose={"choose": "right"}, fail=["right"]).json()["tasks"]
    assert {each["task_id"]: each["state"] for each in tasks if each["task_id"] != "join"} == {
        "choose": "success",
        "left": "skipped",
        "right": "failed",
    }
    assert "Did you mean 'right'" in simulate(fail=["rihgt"]).json()["detail"]


def test_metrics_count_what_happens_and_take_a_password(site):
    def scrape():
        text = site.client().get("/metrics", auth=("admin", site.passwords["admin"])).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    before = scrape()
    site.finished("hidden")
    site.reached(f"hold-{(held := site.begin('held'))}")
    after, failures = scrape(), ("turnout_state_changes_total", "task", "failed")
    site.open(f"hold-{held}"), site.open(f"again-{held}")
    assert after[failures] > before[failures]
    assert after["turnout_unfinished_runs", "held", "running"] >= 1
    assert after["turnout_pool_slots", "narrow", "occupied"] >= 1
    assert after["turnout_dag_running_seconds", "held"] > 0 == after["turnout_dag_running_seconds", "daily"]
    assert (after["turnout_scheduler_up",], after["turnout_import_errors",]) == (1, 1)


def documented_routes(name):
    page = (ROOT / "docs" / name).read_text()
    short = dict(re.findall(r"`([A-Z])` is\s`(\S+)`", page))
    documented = set()
    for methods, paths in re.findall(
        r"((?:[A-Z]{3,6}(?:, | ))+)((?:`\S+`(?:, )?)+)", "".join(re.findall(r"\n\|.*", page))
    ):
        for path in re.findall(r"`(\S+)`", paths):
            while (first := path.partition("/")[0]) in short:
                path = short[first] + path.removeprefix(first)
            documented |= {(method.lower(), path) for method in re.findall(r"\w+", methods)}
    return documented


def test_the_docs_list_every_route_and_no_other(site):
    paths = site.http.get("/openapi.json").json()["paths"]
    served = {(method, path.removeprefix("/api/v2")) for path in paths for method in paths[path]}
    assert documented_routes("api.md") == served


def test_the_docs_list_every_route_of_airflow_2_and_no_other():
    from turnout.web import api_v1

    routes = [route for router in (*api_v1.PRIVATE, *api_v1.PUBLIC) for route in router.routes]
    served = {(each.lower(), route.path_format.removeprefix("/api/v1")) for route in routes for each in route.methods}
    assert documented_routes("api-v1.md") == served - {("head", "/health")}


def test_findings_follow_a_helper_module(site):
    def never_runs(rule):
        site.write(f"RULE = {rule!r}", "helped/rules.py", prelude="")
        return lambda: site.http.get("/api/v2/dags/helped/check").json()["never_runs"]

    before = never_runs("all_success")
    source = """
        from rules import RULE

        with DAG("helped"):
            choose = task.branch(lambda: "left", task_id="choose")()
            choose >> [noting("left"), noting("right")] >> noting("join", trigger_rule=RULE)
    """
    site("run", site.write(source, "helped/helped.py"))
    assert "join" in before()
    assert "join" not in never_runs("none_failed_min_one_success")()


def test_findings_follow_another_dag(site):
    def deploy(task_id):
        return site.add_dag(f"with DAG('awaited'):\n    noting({task_id!r})", "awaited.py")

    def codes():
        return [each["code"] for each in site.http.get("/api/v2/dags/awaiting/check").json().get("findings", ())]

    source = """
        from airflow.sensors.external_task import ExternalTaskSensor

        with DAG("awaiting"):
            ExternalTaskSensor(task_id="wait", external_dag_id="awaited", external_task_id="load")
    """
    paths = [deploy("lode"), site.add_dag(source, "awaiting.py")]
    wait_until(lambda: codes() == ["unknown-target"] and "no such task" in site.http.get("/dags/awaiting/checks").text)
    deploy("load")
    wait_until(lambda: not codes())
    for path in paths:
        path.unlink()


def test_checks_that_hang_leave_room_for_other_requests(site):
    source = (
        f"if os.path.exists({str(site.folder / 'hang')!r}):\n    gate('import')\nwith DAG('hanging'):\n    noting('t')"
    )
    site("run", site.write(source, "hanging.py"))
    (site.folder / "hang").touch()
    request = f"GET /api/v2/dags/hanging/check HTTP/1.0\r\nAuthorization: Bearer {site.token('admin')}\r\n\r\n"
    with ExitStack() as stack:
        stack.callback(site.open, "import")
        address = site.http.base_url.host, site.http.base_url.port
        waiting = [stack.enter_context(socket.create_connection(address)) for _ in range(20)]
        for each in waiting:
            each.sendall(request.encode())
        site.reached("import")
        assert site.http.get("/api/v2/pools", timeout=PATIENCE_SECONDS).status_code == 200
        site.open("import")
        assert {each.recv(12, socket.MSG_WAITALL) for each in waiting} == {b"HTTP/1.1 200"}


def test_the_inspector_outlives_a_failure_of_its_own(tmp_path, monkeypatch):
    (path := tmp_path / "dag.py").write_text("from airflow import DAG\ndag = DAG('d')")
    inspector, version = Inspector(), Version(1, Graph(dag_id="d", tasks=()), dag_folder.read(path))
    with monkeypatch.context() as broken:
        broken.setenv("AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT", "soon")
        with pytest.raises(UserError):
            inspector.inspect("digest", version)
    assert inspector.inspect("digest", version)[0].graph.dag_id == "d"
