"""Previews of clearings and markings over REST, while a scheduler owns the run."""

from harness import wait_until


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
