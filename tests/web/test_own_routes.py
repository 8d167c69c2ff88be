"""Why, check, simulate, metrics, and the document of it all."""

import json
import re

from harness import ROOT
from prometheus_client.parser import text_string_to_metric_families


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
    assert (after["turnout_scheduler_up",], after["turnout_import_errors",]) == (1, 1)


def test_the_docs_list_every_route_and_no_other(site):
    page = (ROOT / "docs/api.md").read_text()
    short = dict(re.findall(r"^- `([A-Z]+)` is `(\S+)`", page, re.MULTILINE))
    documented = set()
    for methods, path in re.findall(r"^\| ([A-Z, ]+) \| `(\S+)` \|", page, re.MULTILINE):
        while (first := path.partition("/")[0]) in short:
            path = short[first] + path.removeprefix(first)
        documented |= {(method.lower(), path) for method in methods.split(", ")}
    paths = site.http.get("/openapi.json").json()["paths"]
    assert documented == {(method, path.removeprefix("/api/v2")) for path in paths for method in paths[path]}
