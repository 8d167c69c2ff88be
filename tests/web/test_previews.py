"""What the REST API says of a change before it is made, while a scheduler is running."""

import re

from harness import wait_until
from page_text import visible


def test_a_token_holds_a_request_to_its_dry_run(site):
    run_id = site.begin("held")
    site.reached(f"hold-{run_id}")
    run = f"/api/v2/dags/held/dagRuns/{run_id}"
    marking, ending = {"new_state": "failed"}, {"state": "failed"}
    of_task = site.http.patch(f"{run}/taskInstances/hold/dry_run", json=marking).json()["preview_token"]
    of_run = site.http.patch(f"{run}/dry_run", json=ending).json()["preview_token"]
    shown = site.http.post(f"{run}/clear", json={}).json()
    clearing = {"dry_run": False, "preview_token": shown["preview_token"]}
    assert site.http.post(f"{run}/clear", json=clearing).status_code == 200
    wait_until(lambda: site.notes.count(f"hold-{run_id}") == 2)

    assert site.http.post(f"{run}/clear", json=clearing).status_code == 409
    assert site.http.patch(f"{run}/taskInstances/hold", json=marking | {"preview_token": of_task}).status_code == 409
    assert site.http.patch(run, json=ending | {"preview_token": of_run}).status_code == 409

    assert site.tasks(run_id, "held")["hold"] == "running"
    of_run = site.http.patch(f"{run}/dry_run", json=ending).json()["preview_token"]
    assert site.http.patch(run, json=ending | {"preview_token": of_run}).json()["state"] == "failed"


def test_a_trigger_warns_that_it_uses_the_last_version_that_loaded(site):
    path, run_id = site.home / "dags/mistyped.py", site.new_id()
    site.add_dag("with DAG('mistyped'):\n    noting('t')", path.name)
    wait_until(lambda: site.http.get("/api/v2/dags/mistyped").is_success)
    site.add_dag("with DAG('mistyped':", path.name)
    wait_until(lambda: path.name in site.http.get("/api/v2/importErrors").text)

    reply = site.http.post("/api/v2/dags/mistyped/dagRuns", json={"logical_date": None, "dag_run_id": run_id})

    assert "the last version that loaded" in reply.json()["warning"]
    assert site.ended(run_id, "mistyped") == "success"
    path.unlink()
    site.http.delete(f"/api/v2/dags/mistyped/dagRuns/{run_id}").raise_for_status()
    wait_until(lambda: path.name not in site.http.get("/api/v2/importErrors").text)


def test_the_grid_keeps_the_row_of_a_task_that_was_renamed(site):
    path, run_id = site.home / "dags/renamed.py", site.new_id()
    run, failing = f"/api/v2/dags/renamed/dagRuns/{run_id}", "task(lambda: 1 / 0, task_id='old_name')()"
    site.add_dag(f"with DAG('renamed'):\n    {failing}", path.name)
    wait_until(lambda: site.http.get("/api/v2/dags/renamed").is_success)
    site.http.post("/api/v2/dags/renamed/dagRuns", json={"logical_date": None, "dag_run_id": run_id})
    site.ended(run_id, "renamed")
    site.add_dag("with DAG('renamed'):\n    noting('new_name')", path.name)
    wait_until(lambda: "new_name" in site.http.get("/dags/renamed").text)

    def old_row():
        return site.http.get("/dags/renamed").text.partition('<tr data-id="old_name">')[2].partition("</tr>")[0]

    assert "glyph failed" in old_row()
    site.http.post(f"{run}/clear", json={"dry_run": False}).raise_for_status()
    assert site.ended(run_id, "renamed") == "success"
    assert "glyph removed" in old_row()
    assert "ZeroDivisionError" in site.http.get(re.search('href="(.*?)"', old_row())[1], follow_redirects=True).text
    path.unlink()
    site.http.delete(run).raise_for_status()


def test_a_task_is_marked_skipped_and_skipped_tasks_alone_are_cleared(site):
    run_id = site.new_id()
    site.finished("hidden", run_id)
    dag, page = "/api/v2/dags/hidden", f"/dags/hidden/runs/{run_id}/revise"

    def cleared(path, **body):
        return [each["task_id"] for each in site.http.post(path, json=body).json()["task_instances"]]

    assert cleared(f"{dag}/clearTaskInstances", dag_run_id=run_id, only_skipped=True) == []
    assert cleared(f"{dag}/clearTaskInstances", dag_run_id=run_id, only_skipped=True, only_failed=True) != []
    site.http.post(f"{page}?task=broken&action=skipped")
    wait_until(lambda: site.tasks(run_id, "hidden")["after"] == "skipped")
    site.ended(run_id, "hidden")

    assert cleared(f"{dag}/clearTaskInstances", dag_run_id=run_id, only_skipped=True) == ["broken", "after"]
    assert cleared(f"{dag}/dagRuns/{run_id}/clear", only_skipped=True) == ["broken", "after"]
    assert "Clear 2 tasks" in visible(site.http.get(f"{page}?only_skipped=on").text)
    site.http.post(f"{page}?only_skipped=on")
    wait_until(lambda: site.tasks(run_id, "hidden")["broken"] == "failed")
