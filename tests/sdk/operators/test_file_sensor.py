import json
from urllib.parse import urlencode

import pytest
from airflow.exceptions import AirflowException
from airflow.sensors.filesystem import FileSensor
from harness import wait_until


@pytest.fixture
def data(tmp_path):
    (tmp_path / "empty/inner").mkdir(parents=True)
    (tmp_path / "full/a/b").mkdir(parents=True)
    (tmp_path / "full/a/b/rows.csv").touch()
    return tmp_path


def poke(filepath, **arguments):
    return FileSensor(task_id="file", filepath=filepath, **arguments).poke({})


@pytest.mark.parametrize(
    ("pattern", "recursive", "found"),
    [
        ("full/a/b/rows.csv", False, True),
        ("full/a/b/other.csv", False, False),
        ("full/*/*/*.csv", False, True),
        ("full", False, True),
        ("empty", False, False),
        ("full/**/*.csv", False, False),
        ("full/**/*.csv", True, True),
    ],
)
def test_patterns(data, pattern, recursive, found):
    assert poke(data / pattern, recursive=recursive) is found


def test_the_default_connection_is_the_root(data):
    assert poke(str(data / "full").removeprefix("/"))


@pytest.mark.parametrize(
    "connection",
    [
        lambda extra: json.dumps({"conn_type": "fs", "extra": extra}),
        lambda extra: json.dumps({"conn_type": "fs", "extra": json.dumps(extra)}),
        lambda extra: f"fs://?{urlencode(extra)}",
        lambda extra: f"fs://?{urlencode({'__extra__': json.dumps(extra)})}",
    ],
)
def test_a_connection_gives_the_folder(data, monkeypatch, connection):
    monkeypatch.setenv("AIRFLOW_CONN_INBOX", connection({"path": str(data / "full")}))
    assert poke("a/b/rows.csv", fs_conn_id="inbox")
    assert not poke("rows.csv", fs_conn_id="inbox")


def test_the_default_connection_may_be_a_stored_one(data, turnout):
    extra = json.dumps({"path": str(data / "full")})
    turnout("connections", "add", "fs_default", "--conn-type", "fs", "--conn-extra", extra)
    assert poke("a/b/rows.csv")


def test_a_missing_or_broken_connection_is_named(monkeypatch):
    with pytest.raises(AirflowException, match=r"no connection 'inbox'.*AIRFLOW_CONN_INBOX"):
        poke("rows.csv", fs_conn_id="inbox")
    monkeypatch.setenv("AIRFLOW_CONN_INBOX", '{"password": "hunter2"')
    with pytest.raises(AirflowException, match="AIRFLOW_CONN_INBOX cannot be read") as raised:
        poke("rows.csv", fs_conn_id="inbox")
    assert "hunter2" not in str(raised.value)


def test_deferred_waits(turnout):
    dag = turnout.write("""
        from airflow.providers.standard.sensors.filesystem import FileSensor
        from airflow.providers.standard.triggers.file import FileDeleteTrigger
        from airflow.sdk import BaseOperator

        class Takes(BaseOperator):
            def execute(self, context):
                self.defer(trigger=FileDeleteTrigger(HERE / "flag", poke_interval=0.02), method_name="resume")

            def resume(self, context, event):
                return event

        with DAG("files", default_args={"deferrable": True, "poke_interval": 0.02}):
            FileSensor(task_id="arrives", filepath=f"{HERE}/{{{{ task.task_id }}}}.*")
            FileSensor(task_id="never", filepath=f"{HERE}/never", timeout=0.1, soft_fail=True)
            Takes(task_id="takes")
    """)
    process = turnout.start("run", dag, "--json")
    wait_until(lambda: process.err.read_text().count("Deferred until") == 3)
    (turnout.folder / "arrives.csv").touch()
    (turnout.folder / "flag").touch()
    assert turnout.finish(process).states == {"arrives": "success", "never": "skipped", "takes": "success"}
    assert not (turnout.folder / "flag").exists()
