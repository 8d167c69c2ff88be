"""The logs of imported tries are read where Airflow wrote them."""

import io
import json
from types import SimpleNamespace

import pytest

from turnout.core.errors import NotFound
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.operations.logs import log_reader, task_logs
from turnout.operations.migrate import configuration
from turnout.store import imports
from turnout.store.db.database import Database

DAY = 1704153600.0
RUN = RunRecord(
    dag_id="d",
    run_id="r",
    version_id=1,
    logical_date=DAY,
    interval_start=DAY,
    interval_end=DAY,
    run_after=0,
    queued_at=0,
)
BY_IDS = "{{ ti.dag_id }}/{{ ti.run_id }}/{% if ti.map_index >= 0 %}{{ ti.map_index }}/{% endif %}{{ try_number }}.log"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__TURNOUT__AIRFLOW_LOG_FOLDER", str(tmp_path / "logs"))

    def read(template, written_at):
        (path := tmp_path / written_at).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("the log")
        with Database() as db, db.transaction():
            imports.put_runs(db, [imports.ImportedRun("d", "r", "manual", DAY, template)])
        with task_logs.open_log(RUN, TaskKey("t", 4), 2) as log:
            return log.read()

    return read


@pytest.mark.parametrize(
    ("template", "name"),
    [
        (BY_IDS, "d/r/4/2.log"),
        ("{{ ti.dag_id }}/{{ ti.task_id }}/{{ ts }}/{{ try_number }}.log", "d/t/2024-01-02T00:00:00+00:00/2.log"),
        ("{dag_id}/{task_id}/{execution_date}/{try_number}.log", "d/t/2024-01-02T00:00:00+00:00/2.log"),
        ("{{ execution_date.strftime('%Y/%m') }}/{{ ts_nodash }}.log", "2024/01/20240102T000000.log"),
    ],
)
def test_a_log_is_found_by_the_template_of_its_run(read, template, name):
    assert read(template, f"logs/{name}") == b"the log"


def test_a_log_that_is_not_on_this_machine_is_read_from_the_remote_folder(read, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__TURNOUT__AIRFLOW_REMOTE_LOG_FOLDER", f"file://{tmp_path}/bucket")
    with pytest.raises(NotFound, match=r"d/r/4/2\.log cannot be read from file://"):
        read(BY_IDS, "elsewhere.log")
    assert read(BY_IDS, "bucket/d/r/4/2.log") == b"the log"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("../secret", "outside the logs folder"),
        ("{{ ti.hostname }}.log", "cannot be filled in"),
        ("{{ ti.__class__.__name__ }}", "cannot be filled in"),
    ],
)
def test_a_template_reaches_nothing_but_logs(read, template, message):
    with pytest.raises(NotFound, match=message):
        read(template, "secret")


def test_lines_of_both_releases_have_their_time_and_level():
    of_3 = {"timestamp": "2024-01-02T03:04:05.6Z", "level": "error", "event": "Failed", "logger": "task", "rows": 3}
    frame = {"filename": "/dags/a.py", "lineno": 7, "name": "load"}
    raised = of_3 | {"error_detail": [{"exc_type": "ValueError", "exc_value": "Empty.", "frames": [frame]}]}
    text = ["[2024-01-02T05:04:05.600+0200] {a.py:7} ERROR - Failed", json.dumps(raised), '{"timestamp": 5}']

    assert [line[1:] for line in log_reader.before(io.BytesIO("\n".join(text).encode())).lines] == [
        ("Failed", "2024-01-02 03:04:05", "a.py:7", "ERROR"),
        (
            'Failed rows=3\n  File "/dags/a.py", line 7, in load\nValueError: Empty.',
            "2024-01-02 03:04:05",
            "task",
            "ERROR",
        ),
        ('{"timestamp": 5}', None, None, None),
    ]


@pytest.mark.parametrize(("folder", "is_copied"), [("s3://logs", True), ("cloudwatch://group", False), ("", False)])
def test_remote_logging_is_carried_over_if_it_is_to_a_folder(tmp_path, folder, is_copied):
    changed = {"remote_logging": "True", "remote_base_log_folder": folder, "remote_log_conn_id": "logs"}
    airflow = SimpleNamespace(home=tmp_path, python="python", major=3, variables={})
    airflow.changed = {("logging", key): value for key, value in changed.items()}
    airflow.setting = lambda _, key: changed.get(key, "")

    copied = {key for section, key in configuration.missing(airflow) if section == "logging"}

    assert copied == (changed.keys() if is_copied else {"remote_log_conn_id"})
    assert [each.key for each in configuration.not_copied(airflow)] == ([] if is_copied else ["remote_logging"])
