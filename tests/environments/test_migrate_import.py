"""`turnout migrate import`, from installations that real Airflow has filled."""

import json
import signal
from datetime import UTC, datetime
from urllib.parse import quote

import httpx
import pytest
from cryptography.fernet import Fernet
from environments.changeable_airflow import Changeable
from environments.filled_airflow import IN_CI, only
from harness import wait_until
from served import address_of

from turnout.sdk.runtime.serialization import decode

pytestmark = pytest.mark.deployment

LATER = "'2100-01-01 00:00:00.000000'"
DAY_1, DAY_3 = (f"scheduled__2024-01-0{day}T00:00:00+00:00" for day in (1, 3))


@pytest.fixture(autouse=True)
def _only_the_settings_of_the_import(turnout):
    del turnout.env["AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION"]
    turnout.env["LEDGER_FOLDER"] = str(turnout.shared)


def imported(turnout, airflow, *flags):
    return json.loads(turnout("migrate", "import", *airflow.options, "--json", *flags).stdout)


def counts(result):
    return {what: count for what, count in result["imported"].items() if count}


def left(result, what):
    return {name: each["why"] for each in result["left"] if each["what"] == what for name in each["names"]}


def said(turnout, *command):
    return " ".join(turnout(*command).stdout.split())


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def test_a_team_moves_and_goes_on_as_if_nothing_had_happened(turnout, filled, request):
    is_2, before = filled.version.startswith("2."), contents(filled.home)
    # The variable then names Turnout's database, and not Airflow's.
    if filled.database_url.startswith("postgresql"):
        turnout.use_postgres(request.getfixturevalue("postgres"))
    result = imported(turnout, filled)

    assert {what: result["imported"][what] for what in ("runs", "notes", "asset_events", "variables")} == {
        "runs": 15,
        "notes": 2,
        "asset_events": 3,
        "variables": 3,
    }
    assert set(left(result, "runs")) == {f"unfinished {DAY_1}", "unfinished first"}
    assert list(left(result, "XComs")) == ["values push pickled"] * is_2
    assert list(left(result, "users")) == ["auditor"] * is_2
    assert turnout.sql("SELECT dag_id FROM turnout_dags WHERE NOT is_paused") == []
    assert (turnout.home / "airflow.cfg").stat().st_mode & 0o077 == 0

    turnout("variables", "set", "last_day", "2024-01-05")
    address = address_of(turnout.start("standalone", "--port", 0))
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as http:
        assert http.post("/auth/token", json={"username": "op", "password": "admin-password"}).status_code == 401
        token = http.post("/auth/token", json={"username": "op", "password": "op-password"}).json()["access_token"]
        http.headers["Authorization"] = f"Bearer {token}"
        check_entries(turnout)
        check_history(turnout, filled, lambda path: http.get(f"/api/v2/{path}").raise_for_status().json())
        check_pages(turnout, http)
        check_what_follows(turnout, lambda method, path, **body: http.request(method, f"/api/v2/{path}", json=body))

    assert counts(imported(turnout, filled)) == {}
    assert turnout("variables", "get", "last_day").stdout == "2024-01-05\n"
    assert turnout.sql("SELECT is_paused FROM turnout_dags WHERE dag_id = 'ledger'") == [(False,)]
    assert contents(filled.home) == before


def check_entries(turnout):
    warehouse = turnout.rows("connections", "get", "warehouse")[0]
    assert (warehouse["password"], warehouse["extra_dejson"]["token"]) == ("p@ss/wörd", "extra-secret")
    assert turnout("variables", "get", "regions").stdout == '["north", "süd"]\n'
    assert "secret" not in str(
        turnout.sql("SELECT value FROM turnout_variables UNION SELECT extra FROM turnout_connections")
    )
    assert ("books", 2, "Writers of the ledger") in turnout.sql("SELECT name, slots, description FROM turnout_pools")
    roles = dict(turnout.sql("SELECT username, role FROM turnout_users"))
    assert [roles[name] for name in ("admin", "op", "viewer")] == ["Admin", "Op", "Viewer"]


def check_history(turnout, filled, get):
    run = get("dags/values/dagRuns/first")
    assert (run["conf"], run["note"]) == ({"city": "Zürich 東京", "limit": 3}, "Asked for by the Zürich office.")
    stored = turnout.sql("SELECT key, value FROM turnout_xcoms WHERE task_id = 'push'")
    xcoms = {key: decode(value) for key, value in stored}
    assert (xcoms["price"], xcoms["dict"]) == ("5 €", {"rows": [1, 2], "empty": None})
    # Airflow 2.5 stores a tuple as a list, and refuses a datetime.
    if not filled.version.startswith("2.5."):
        assert (xcoms["tuple"], xcoms["datetime"]) == ((1, "two"), datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC))

    tasks = "dags/rules/dagRuns/first/taskInstances"
    assert get(f"{tasks}/fails")["note"] == "The supplier sent nothing."
    assert [each["state"] for each in get(f"{tasks}/retried/tries")["task_instances"]] == ["failed", "success"]
    again = get("dags/cleared/dagRuns/first/taskInstances/again/tries")["task_instances"]
    assert [each["state"] for each in again] == ["success", "success"]
    assert "The first try fails." in str(get(f"{tasks}/retried/logs/1"))
    assert "The first try fails." not in str(get(f"{tasks}/retried/logs/2"))
    assert turnout.tasks("first", "changed") == {"first": "success", "second": "skipped", "dropped": "success"}
    assert list(turnout.runs("deleted").values()) == ["success"]

    why = said(turnout, "why", "rules", "--run", "first")
    assert "right was skipped: the branch choose returned 'left'." in why
    assert "gated was skipped: the short circuit gate returned a false value." in why
    assert "after_skip was skipped: its rule all_success needs skips to succeed." in why
    # Its rule has changed, so today's would be no reason.
    assert "Airflow recorded it so" in said(turnout, "why", "changed", "second")


def check_pages(turnout, http):
    query = "SELECT dag_id, run_id, task_id, map_index FROM turnout_tasks t JOIN turnout_runs r ON r.id = t.run"
    pages = {"/"}
    for dag_id, run_id, task_id, index in turnout.sql(query):
        dag, run = f"/dags/{dag_id}", f"/dags/{dag_id}/runs/{quote(run_id)}"
        if dag_id in ("rules", "mapped", "changed", "deleted", "report"):
            pages |= {dag, f"{dag}/runs", run, f"{run}/details", f"{run}/timeline", f"{run}/code"}
        if task_id in ("retried", "right", "dropped", "each.double") or dag_id == "deleted":
            pages.add(f"{run}/tasks/{task_id}?map_index={index}")
    assert {page: status for page in pages if (status := http.get(page).status_code) != 200} == {}


def check_what_follows(turnout, send):
    for dag_id in ("report", "ledger", "invoices", "customers", "rules", "mapped"):
        send("PATCH", f"dags/{dag_id}", is_paused=False).raise_for_status()
    send("POST", "dags/customers/dagRuns", logical_date=None).raise_for_status()
    for dag_id, task_id in (("rules", "right"), ("mapped", "double")):
        clearing = {"dry_run": False, "only_failed": False, "task_ids": [task_id], "include_downstream": True}
        send("POST", f"dags/{dag_id}/clearTaskInstances", **clearing).raise_for_status()

    assert (len(turnout.succeeded(5, "ledger")), len(turnout.succeeded(3, "invoices"))) == (5, 3)
    posted = (turnout.shared / "ledger.txt").read_text().splitlines()
    assert posted == ["2024-01-04 40 2024-01-03", "2024-01-05 50 2024-01-04"]

    for run_id, sources in zip(turnout.succeeded(2, "report"), [("first", "first"), ("second", "manual")], strict=True):
        events = send("GET", f"dags/report/dagRuns/{quote(run_id)}/upstreamAssetEvents").json()["asset_events"]
        runs = {event["source_dag_id"]: event["source_run_id"].partition("__")[0] for event in events}
        assert (len(events), runs["orders"], runs["customers"]) == (2, *sources)

    assert (turnout.ended("first", "rules"), turnout.ended("first", "mapped")) == ("success", "success")
    assert turnout.tasks("first", "rules")["right"] == "skipped"
    tries = turnout.tasks("first", "mapped", "try_number")
    assert (tries["numbers"], tries["double[0]"], tries["double[1]"]) == (1, 2, 2)


@only(*IN_CI)
def test_dags_move_some_at_a_time_and_a_later_pass_brings_what_is_new(turnout, filled, tmp_path):
    airflow = Changeable(filled, tmp_path)
    airflow.airflow.set(dags_are_paused_at_creation=False, max_map_length=77)
    turnout.set("celery", "broker_url", "redis://old.invalid")
    airflow.sql(f"UPDATE dag_run SET state = 'running' WHERE dag_id = 'ledger' AND run_id = '{DAY_3}'")
    turnout.set("smtp", "smtp_password", "not for a file")
    turnout.env["AIRFLOW__TEAM__SHARE"] = "100% ü"
    first = imported(turnout, airflow, "-d", "ledger", "-d", "orders")
    del turnout.env["AIRFLOW__TEAM__SHARE"], turnout.env["AIRFLOW__CELERY__BROKER_URL"]

    assert first["variables_to_unset"] == ["AIRFLOW__CELERY__BROKER_URL"]
    assert first["variables_to_keep"] == ["AIRFLOW__SMTP__SMTP_PASSWORD"]
    assert "not for a file" not in (turnout.home / "airflow.cfg").read_text()
    assert first["linked"].keys() == {"invoices", "report", "customers"}
    assert first["linked"]["invoices"] == "invoices waits for ledger"
    assert (first["imported"]["runs"], list(left(first, "runs"))) == (4, [f"ledger {DAY_3}"])
    assert {"dags_are_paused_at_creation", "broker_url"} <= {each["key"] for each in first["settings_not_copied"]}
    assert [
        said(turnout, "config", "get-value", *name) for name in (("core", "max_map_length"), ("team", "share"))
    ] == [
        "77",
        "100% ü",
    ]
    assert turnout.sql("SELECT dag_id FROM turnout_dags WHERE NOT is_paused") == []

    # The day that Airflow is still running is not run here, and the next one waits for it.
    turnout("variables", "set", "last_day", "2024-01-04")
    turnout.scheduler()
    assert f"{DAY_3} had not ended in Airflow" in turnout("dags", "unpause", "ledger").stderr
    turnout("dags", "unpause", "orders")
    turnout("tasks", "clear", "orders", "--run-id", "first", "-y")
    wait_until(lambda: len(turnout.runs("ledger")) == 3)
    wait_until(lambda: f"{DAY_3}, had not ended in Airflow" in said(turnout, "why", "ledger", "post"))
    assert turnout.ended("first", "orders") == "success"

    airflow.sql(
        f"UPDATE dag_run SET state = 'success' WHERE dag_id = 'ledger' AND run_id = '{DAY_3}'",
        "UPDATE dag_run SET state = 'failed' WHERE dag_id = 'orders'",
        f"UPDATE task_instance SET state = 'failed', updated_at = {LATER} WHERE dag_id = 'orders'",
        "UPDATE slot_pool SET slots = 9 WHERE pool = 'books'",
        "UPDATE variable SET description = 'Changed on both sides' WHERE key = 'last_day'",
    )
    second = imported(turnout, airflow, "-d", "ledger", "-d", "orders")

    assert (second["imported"]["runs"], second["imported"]["pools"], second["settings_written"]) == (2, 1, [])
    assert turnout.tasks("second", "orders") == {"export": "failed"}
    assert turnout.runs("orders") == {"first": "success", "second": "failed"}
    assert (list(left(second, "runs")), list(left(second, "Variables"))) == (["orders first"], ["last_day"])
    turnout.succeeded(4, "ledger")
    assert (turnout.shared / "ledger.txt").read_text() == "2024-01-04 40 2024-01-03\n"


@only("2.11-postgres")
def test_what_is_deleted_in_airflow_between_two_passes_costs_no_history_and_no_interval(turnout, filled, tmp_path):
    airflow = Changeable(filled, tmp_path)
    airflow.airflow.set(dags_folder="dags")
    # As in runs from before Airflow 2.2.
    airflow.sql("UPDATE dag_run SET data_interval_start = NULL, data_interval_end = NULL WHERE dag_id = 'ledger'")
    imported(turnout, airflow)
    pending = "SELECT dag_id, event FROM turnout_asset_deliveries WHERE run IS NULL"
    waiting, xcoms = turnout.sql(pending), turnout.sql("SELECT count(*) FROM turnout_xcoms")
    turnout.sql("UPDATE turnout_runs SET note = 'Written here.' WHERE dag_id = 'rules' RETURNING id")

    airflow.sql(
        "DELETE FROM task_instance WHERE dag_id = 'ledger'",
        "DELETE FROM xcom",
        "DELETE FROM dataset_event",
        "DELETE FROM dag_run WHERE dag_id = 'unfinished'",
        "DELETE FROM connection",
        "UPDATE ab_user SET active = false WHERE username = 'op'",
        f"UPDATE task_instance_note SET content = 'Edited there.', updated_at = {LATER}",
        "UPDATE dag_run SET state = 'queued' WHERE dag_id = 'invoices'",
    )
    # The home and the interpreter are known by now.
    second = json.loads(turnout("migrate", "import", "--json").stdout)

    assert counts(second) == {"notes": 1}
    assert (len(waiting), turnout.sql(pending), turnout.sql("SELECT count(*) FROM turnout_xcoms")) == (
        1,
        waiting,
        xcoms,
    )
    assert turnout.tasks(DAY_3, "ledger") == {"post": "success"}
    lengths = "SELECT DISTINCT interval_end - interval_start FROM turnout_runs WHERE dag_id = 'ledger'"
    assert turnout.sql(lengths) == [(86400,)]
    assert said(turnout, "dags", "next-execution", "unfinished") == "2024-01-01T00:00:00+00:00"
    assert turnout.sql("SELECT dag_id FROM turnout_imported_runs WHERE is_left") == [("invoices",)]
    notes = "SELECT r.note, n.note FROM turnout_runs r JOIN turnout_task_notes n ON n.run = r.id"
    assert turnout.sql(notes) == [("Written here.", "Edited there.")]
    assert sorted(turnout.sql("SELECT username FROM turnout_users")) == [("admin",), ("viewer",)]
    assert "The connection warehouse is gone from Airflow, and is kept here." in second["remarks"]

    turnout.set("database", "sql_alchemy_conn", airflow.airflow.database_url)
    assert "names Airflow's database" in turnout("dags", "list", exits=1).stderr


@only("3.3-sqlite")
def test_an_import_that_is_killed_goes_on_where_it_stopped(turnout, filled, tmp_path):
    airflow, copies = Changeable(filled, tmp_path), 1200
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {copies})"
    airflow.sql(
        # The pending update of `report` must outlive its event.
        "DELETE FROM asset_event",
        f"""{numbers} INSERT INTO dag_run (dag_id, run_id, state, run_type, run_after, clear_number, span_status)
            SELECT 'rules', 'copy' || i, 'success', 'manual', '2023-01-01 00:00:00', 0, 'ended' FROM n""",
        f"""{numbers} INSERT INTO task_instance (id, dag_id, run_id, task_id, map_index, state, try_number, max_tries,
                pool, pool_slots, span_status)
            SELECT hex(randomblob(16)), dag_id, 'copy' || i, task_id, map_index, state, try_number, max_tries, pool,
                pool_slots, span_status FROM n, task_instance WHERE dag_id = 'rules'""",
    )
    turnout("db", "migrate")
    process = turnout.start("migrate", "import", *airflow.options, "-d", "rules")
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_runs LIMIT 1"))
    process.send_signal(signal.SIGKILL)
    process.wait()
    there = len(turnout.runs("rules"))

    rest = imported(turnout, airflow, "-d", "rules", "-d", "report")["imported"]
    assert (rest["runs"], rest["pending_asset_updates"]) == (copies + 2 - there, 1)
    sizes = turnout.sql(
        "SELECT count(*) FROM turnout_tasks t JOIN turnout_runs r ON r.id = run WHERE dag_id = 'rules' GROUP BY run"
    )
    assert sizes == [(len(turnout.tasks("first", "rules")),)] * (copies + 1)


@only("2.11-postgres")
def test_what_cannot_be_imported_is_refused_before_anything_is_written(turnout, filled, tmp_path):
    airflow = Changeable(filled, tmp_path)

    def refusal(*flags):
        return turnout("migrate", "import", *airflow.options, *flags, exits=1).stderr

    assert "Airflow has no DAG 'legder'. Did you mean 'ledger'?" in refusal("-d", "legder")
    assert "Give --python the interpreter that Airflow runs in" in refusal("--python", tmp_path / "nothing")
    airflow.airflow.set(fernet_key=Fernet.generate_key().decode())
    assert "is the wrong key" in refusal()
    turnout.env["TURNOUT_HOME"], before = str(airflow.home), contents(airflow.home)
    assert "export TURNOUT_HOME=" in refusal()
    assert contents(airflow.home) == before
    turnout.env["TURNOUT_HOME"] = str(turnout.home)
    airflow.sql("UPDATE alembic_version SET version_num = '0123456789ab'")
    assert "0123456789ab, which is not that of any Airflow from 2.5 to 3." in refusal()
    assert not turnout.home.exists()
