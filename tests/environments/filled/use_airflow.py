"""Does through Airflow's REST API what a team would have done. It runs in Airflow's interpreter.

It makes the file `ready` when the DAG files can be parsed, since one of them reads a Variable."""

import json
import os
import time
from pathlib import Path

import airflow

HOME = Path(os.environ["AIRFLOW_HOME"])
IS_2 = airflow.__version__.startswith("2.")
USERS = {"admin": "Admin", "op": "Op", "viewer": "Viewer", "auditor": "Auditor"}
WAREHOUSE = {
    "connection_id": "warehouse",
    "conn_type": "postgres",
    "description": "The books",
    "host": "warehouse.invalid",
    "port": 5432,
    "schema": "books",
    "login": "clerk",
    "password": "p@ss/wörd",
    "extra": json.dumps({"sslmode": "require", "token": "extra-secret"}),
}


def wait_until(condition):
    """Whoever started this process limits its time."""
    while not condition():
        time.sleep(0.3)


def client_of_airflow_2():
    """The web server's application in this process, which saves starting one."""
    from airflow.www.app import create_app

    app = create_app(testing=True)
    with app.app_context():
        security = app.appbuilder.sm
        auditor = security.add_role("Auditor")
        for resource in ("Website", "DAG:ledger", "DAG Runs", "Audit Logs"):
            security.add_permission_to_role(auditor, security.create_permission("can_read", resource))
        for name, role in USERS.items():
            security.add_user(name, name, "User", f"{name}@example.com", security.find_role(role), f"{name}-password")
    client = app.test_client()
    app.config["WTF_CSRF_ENABLED"] = False
    client.post("/login/", data={"username": "admin", "password": "admin-password"})

    def send(method, path, body):
        response = client.open(f"/api/v1/{path}", method=method, json=body)
        return response.status_code, response.get_data(as_text=True)

    return send


def client_of_airflow_3():
    import httpx

    client = httpx.Client(base_url=os.environ["AIRFLOW__API__BASE_URL"], timeout=None, trust_env=False)

    def log_in():
        try:
            response = client.post("/auth/token", json={"username": "admin", "password": "admin-password"})
        except httpx.ConnectError:
            return False
        client.headers["Authorization"] = f"Bearer {response.raise_for_status().json()['access_token']}"
        return True

    wait_until(log_in)

    def send(method, path, body):
        response = client.request(method, f"/api/v2/{path}", json=body)
        return response.status_code, response.text

    return send


send = client_of_airflow_2() if IS_2 else client_of_airflow_3()


def call(method, path, **body):
    status, text = send(method, path, body or None)
    assert status < 300, f"{method} {path}: {status} {text}"
    return json.loads(text)


def active_dags():
    assert not (errors := call("GET", "importErrors")["import_errors"]), errors
    return {dag["dag_id"] for dag in call("GET", "dags")["dags"]}


def unpause(*dag_ids):
    for dag_id in dag_ids:
        call("PATCH", f"dags/{dag_id}", is_paused=False)


def trigger(dag_id, run_id="first", day=1, **more):
    call("POST", f"dags/{dag_id}/dagRuns", dag_run_id=run_id, logical_date=f"2024-02-0{day}T00:00:00Z", **more)


def wait_for_runs(dag_id, *states):
    def reached():
        found = sorted(run["state"] for run in call("GET", f"dags/{dag_id}/dagRuns")["dag_runs"])
        assert "failed" in states or "failed" not in found or dag_id == "marked", f"A run of {dag_id} failed."
        return found == sorted(states)

    print(f"Waiting for {dag_id} to have the runs {states}.", flush=True)
    wait_until(reached)


def add_note(path, note):
    call("PATCH", f"{path}/setNote" if IS_2 else path, note=note)


def main():
    call("POST", "variables", key="last_day", value="2024-01-03")
    call("POST", "variables", key="regions", value='["north", "süd"]', description="Where we sell")
    call("POST", "variables", key="api_secret", value="variable-secret")
    call("POST", "connections", **WAREHOUSE)
    call("POST", "pools", name="books", slots=2, description="Writers of the ledger")
    call("POST", "pools", name="closed", slots=0)
    (HOME / "ready").touch()

    triggered = ["marked", "cleared", "orders", "customers", "mapped", "rules", "changed", "deleted"]
    scheduled = ["ledger", "unfinished", "report"]
    wait_until(lambda: active_dags() >= {*triggered, *scheduled, "values", "invoices"})
    unpause(*scheduled, *triggered, "values")
    for dag_id in triggered:
        trigger(dag_id)
    trigger("values", conf={"city": "Zürich 東京", "limit": 3})

    wait_for_runs("changed", "success")
    wait_for_runs("deleted", "success")
    changed = HOME / "dags/changed.py"
    lines = changed.read_text().replace('"all_failed"', '"all_success"').splitlines(keepends=True)
    changed.write_text("".join(lines[:-1]))
    (HOME / "dags/deleted.py").unlink()
    wait_for_runs("unfinished", "running")
    trigger("unfinished")

    wait_for_runs("marked", "failed")
    at_once = {"dry_run": False} if IS_2 else {}
    call("PATCH", "dags/marked/dagRuns/first/taskInstances/broken", new_state="success", **at_once)
    wait_for_runs("cleared", "success")
    clearing = {"dry_run": False, "only_failed": False, "reset_dag_runs": True}
    call("POST", "dags/cleared/clearTaskInstances", task_ids=["again"], **clearing)
    wait_for_runs("report", "success")
    trigger("orders", "second", day=2)
    wait_for_runs("ledger", "success", "success", "success")
    unpause("invoices")

    for dag_id in ("marked", "cleared", "mapped", "rules", "values", "invoices"):
        wait_for_runs(dag_id, "success")
    wait_for_runs("orders", "success", "success")
    add_note("dags/values/dagRuns/first", "Asked for by the Zürich office.")
    add_note("dags/rules/dagRuns/first/taskInstances/fails", "The supplier sent nothing.")
    print("Waiting for the changed files to be parsed.", flush=True)
    wait_until(lambda: "deleted" not in active_dags())
    wait_until(lambda: len(call("GET", "dags/changed/tasks")["tasks"]) == 2)


main()
