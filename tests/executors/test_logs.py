"""Remote logs, the JSON logs of the services, and removing old logs."""

import json
import os
import shutil
import socket
import time

import httpx
import pytest
from harness import wait_until
from provider_servers import s3  # noqa: F401
from served import address_of

pytestmark = pytest.mark.deployment

DAG = """
    def quote(context):
        note(f"The callback sees {len(list(Path(context['ti'].log_filepath).parent.parent.rglob('try=*')))} logs")

    with DAG("d", on_success_callback=quote):
        @task.sensor(mode="reschedule", poke_interval=0.01)
        def poke(task_reschedule_count):
            print("poke number", task_reschedule_count)
            return task_reschedule_count == 2

        @task
        def long():
            print("before the gate")
            gate("long")
            print("after the gate")

        poke() >> long()
"""
BACKEND = """
    from airflow.secrets import BaseSecretsBackend

    class Vault(BaseSecretsBackend):
        def get_conn_value(self, conn_id):
            return os.environ["TEST_VAULT"] if conn_id == "logs" else None
"""


def use_remote(turnout, url, conn_id=""):
    for key, value in {"remote_logging": True, "remote_base_log_folder": url, "remote_log_conn_id": conn_id}.items():
        turnout.set("logging", key, value)
    turnout.set("logging", "delete_local_logs", True)


def connection_to(endpoint):
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    return json.dumps({"conn_type": "aws", "login": "dummy-id", "password": "dummy-secret", "extra": extra})


def local_logs(turnout):
    return [name for _, _, names in os.walk(turnout.home / "logs") for name in names]


def assert_whole(turnout):
    pokes, long = (turnout("tasks", "logs", "d", task_id).stdout for task_id in ("poke", "long"))
    assert [line[-1] for line in pokes.splitlines() if "poke number" in line] == ["0", "1", "2"]
    assert [line.split()[-3] for line in long.splitlines() if "the gate" in line] == ["before", "after"]


@pytest.mark.slow
def test_logs_reach_s3_through_a_connection_once_it_takes_them(turnout, s3):  # noqa: F811
    import boto3

    bucket = boto3.client("s3", "us-east-1", endpoint_url=s3, aws_access_key_id="a", aws_secret_access_key="b")
    # Only the connection leads to the server, and only the secrets backend has that.
    turnout.env |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "TEST_VAULT": connection_to(s3)}
    turnout.write(BACKEND, "home/plugins/vault.py", "import os\n")
    turnout.set("secrets", "backend", "vault.Vault")
    turnout.set("logging", "encrypt_s3_logs", True)
    use_remote(turnout, "s3://task-logs/turnout/", "logs")
    turnout.add_dag(DAG)
    turnout.open()
    scheduler = turnout.scheduler()
    turnout.trigger()

    assert turnout.ended() == "success"
    wait_until(lambda: "NoSuchBucket" in scheduler.out.read_text())
    wait_until(lambda: turnout.sql("SELECT 1 FROM turnout_problems"))
    assert "its logs cannot be uploaded" in turnout("why", "d").stdout
    assert_whole(turnout)

    bucket.create_bucket(Bucket="task-logs")
    wait_until(lambda: not local_logs(turnout) and not turnout.sql("SELECT 1 FROM turnout_problems"), seconds=200)

    assert "The callback sees 2 logs" in turnout.notes
    keys = [each["Key"] for each in bucket.list_objects_v2(Bucket="task-logs")["Contents"] if "task_id" in each["Key"]]
    assert [key.partition(".")[0] for key in keys] == [
        f"turnout/dag_id=d/run_id=r/task_id={task_id}/try=1" for task_id in ("long", "poke")
    ]
    assert bucket.head_object(Bucket="task-logs", Key=keys[0])["ServerSideEncryption"] == "AES256"
    assert "after the gate" in turnout("tasks", "logs", "d", "long").stdout

    turnout("users", "create", "--username", "ann", "--password", "correct horse", "--role", "Viewer")
    address = address_of(turnout.start("api-server", "--port", 0))
    with httpx.Client(base_url=address, trust_env=False, timeout=120) as http:
        token = http.post("/auth/token", json={"username": "ann", "password": "correct horse"}).json()["access_token"]
        http.headers["Authorization"] = f"Bearer {token}"
        for path in ("/api/v2/dags/d/dagRuns/r/taskInstances/poke/logs/1", "/dags/d/runs/r/tasks/poke"):
            assert [http.get(path).text.count(f"poke number {number}") for number in range(3)] == [1, 1, 1]
        bucket.delete_object(Bucket="task-logs", Key=keys[0])
        assert "There is no such file" in http.get("/dags/d/runs/r/tasks/long").text

    # As if the run had been imported.
    bucket.put_object(Bucket="task-logs", Key="airflow/long.log", Body=b"from Airflow")
    turnout.sql("DELETE FROM turnout_log_parts RETURNING id")
    insert = "INSERT INTO turnout_imported_runs VALUES ('d', 'r', '', 0, :template, 0, 2, '', 0, 0, 0, 1) RETURNING 1"
    turnout.sql(insert, template="{task_id}.log")
    turnout.set("turnout", "airflow_log_folder", turnout.folder)
    turnout.set("turnout", "airflow_remote_log_folder", "s3://task-logs/airflow")
    assert turnout("tasks", "logs", "d", "long").stdout == "from Airflow"


@pytest.mark.slow
def test_a_store_that_never_answers_holds_up_no_task(turnout, s3):  # noqa: F811
    with socket.create_server(("127.0.0.1", 0)) as silent:
        turnout(
            "connections", "add", "logs", "--conn-json", connection_to(f"http://127.0.0.1:{silent.getsockname()[1]}")
        )
        use_remote(turnout, "s3://task-logs", "logs")
        turnout.add_dag(DAG)
        scheduler = turnout.scheduler()
        turnout.trigger()
        silent.settimeout(120)
        with silent.accept()[0]:
            turnout.open()
            assert turnout.ended() == "success"
            assert_whole(turnout)
            turnout.kill_all(scheduler)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_crash_loses_and_repeats_no_line(request, turnout, database):
    if database == "postgres":
        turnout.use_postgres(request.getfixturevalue("postgres"))
        turnout.set("turnout", "scheduler_lease", 4)
    # A file is in the way of the folder.
    (bucket := turnout.folder / "bucket").touch()
    use_remote(turnout, bucket.as_uri())
    turnout.add_dag(DAG)
    scheduler = turnout.scheduler()
    turnout.trigger()
    turnout.reached("long")
    wait_until(lambda: "Logs cannot be uploaded" in scheduler.out.read_text())
    scheduler.kill()
    scheduler.wait()
    bucket.unlink()

    turnout.scheduler()
    turnout.open()
    assert turnout.ended() == "success"
    wait_until(lambda: not local_logs(turnout) and not list(turnout.home.glob("unsent_logs/*/*.json")))

    assert not turnout.sql("SELECT 1 FROM turnout_log_parts WHERE data IS NOT NULL")
    assert_whole(turnout)


def test_a_run_in_the_foreground_uploads_or_says_why_not(turnout):
    source = "with DAG('d'):\n    task(lambda run_id: print('in', run_id), task_id='t')()"
    use_remote(turnout, "gopher://logs", "hole")
    first = turnout.run(source, "--run-id", "first")
    assert first.state == "success" and "gopher://" in first.logs and "no connection 'hole'" in first.logs
    turnout("db", "clean", "--clean-before-timestamp", "2999-01-01", "--logs", "--tables", "", "-y")
    assert local_logs(turnout) == ["try=1.log"]

    use_remote(turnout, turnout.folder / "bucket")
    turnout.run(source, "--run-id", "second")

    assert not local_logs(turnout)
    for run_id in ("first", "second"):
        assert f"in {run_id}" in turnout("tasks", "logs", "d", "t", run_id).stdout


def test_services_log_json(turnout):
    turnout.set("logging", "json_logs", True)
    turnout.set("core", "compress_serialized_dags", True)
    turnout.add_dag("print('at import')\nwith DAG('d'):\n    task(lambda: 1 / 0, task_id='t')()")
    service = turnout.start("standalone", "--port", 0)
    wait_until(lambda: "is watching" in service.out.read_text())
    turnout.trigger()
    turnout.ended()
    service.terminate()
    service.wait()

    lines = [json.loads(line) for line in service.out.read_text().splitlines()]

    assert any(line["event"].startswith("Turnout is at") and line["logger"] == "turnout.web" for line in lines)
    assert any("\n  [core] compress_serialized_dags" in line["event"] for line in lines)
    [failure] = [line for line in lines if "task_id" in line]
    assert [failure[key] for key in ("level", "dag_id", "run_id", "try_number")] == ["warning", "d", "r", 1]


def test_cleaning_removes_what_it_lists_and_only_our_own_logs(turnout):
    source = "with DAG('d', on_success_callback=print):\n    task(lambda n: n, task_id='t').expand(n=[1])"
    for run_id in ("old", "stays"):
        turnout.run(source, "--run-id", run_id)
    turnout.sql("UPDATE turnout_runs SET state = 'running' WHERE run_id = 'stays' RETURNING id")
    dag, elsewhere = turnout.home / "logs/dag_id=d", turnout.folder / "elsewhere"
    for copy in (dag / "run_id=gone", dag / "run_id=fresh", elsewhere):
        shutil.copytree(dag / "run_id=old", copy)
    for log in (dag / "run_id=fresh").rglob("*.log"):
        os.utime(log, (time.time() + 2**33, time.time() + 2**33))
    (dag / "run_id=linked").symlink_to(elsewhere)
    (dag / "run_id=old/task_id=t/try=2.log").symlink_to(elsewhere / "callbacks.log")
    for name in ("run_id=old/task_id=t/attempt=1.log", "run_id=old/notes.txt", "try=1.log"):
        (dag / name).touch()

    def files():
        return {str(path) for folder in (dag, elsewhere) for path in folder.rglob("*") if path.is_file()}

    before, clean = files(), ("db", "clean", "--clean-before-timestamp", "2100-01-01", "--logs")
    listed = {line.removeprefix("Would remove ") for line in turnout(*clean, "--dry-run").stderr.splitlines()[:-1]}
    assert "and 4 log file(s)?" in turnout(*clean, exits=1).stderr
    assert files() == before
    counts = {row["table"]: int(row["rows"]) for row in turnout.rows(*clean, "-y")}

    names = ("callbacks.log", "task_id=t/map_index=0/try=1.log")
    assert before - files() == listed == {f"{dag}/run_id={run}/{name}" for run in ("old", "gone") for name in names}
    assert (counts["dag_run"], counts["log files"], (dag / "run_id=gone").exists()) == (1, 4, False)
