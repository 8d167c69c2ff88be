"""Names that cannot work: they import, `check` reports them, and using them raises."""

import json

import pytest

from turnout import compat
from turnout.compat.placeholders import NotAvailable

compat.install()

HELPER = """\
from typing import TYPE_CHECKING
from airflow.utils.log.file_task_handler import FileTaskHandler
from airflow.www import utils as www

if TYPE_CHECKING:
    from airflow.executors.base_executor import BaseExecutor

LANGUAGE = "postgresql" if "postgresql" in www.get_attr_renderer() else "sql"

class Handler(FileTaskHandler):
    pass

def alert():
    from airflow.jobs.job import Job
    return www.UIAlert("late")
"""

WITH_EXECUTOR = """
import helper
from airflow.executors.debug_executor import DebugExecutor

executor = DebugExecutor()
with DAG("{}"):
    task(lambda: helper.LANGUAGE, task_id="language")()
    task(lambda: helper.Handler(), task_id="handler")()
"""


def test_check_gives_the_file_and_line_and_a_use_says_why(turnout):
    helper = turnout.write(HELPER, "home/plugins/helper.py", prelude="")
    first, _ = (turnout.add_dag(WITH_EXECUTOR.format(name), f"{name}.py") for name in ("one", "two"))

    findings = json.loads(turnout("check", "--json").stdout)["dags"][0]["findings"]
    found = {(each["file"], each["line"]): each["message"] for each in findings}

    assert {line: text.split()[0] for (file, line), text in found.items() if file == str(helper)} == {
        2: "airflow.utils.log.file_task_handler.FileTaskHandler",
        14: "airflow.jobs.job.Job",
        15: "airflow.www.utils.UIAlert",
    }
    assert "Turnout runs tasks itself" in found[str(first), 10]
    assert turnout("check", "--strict", exits=1).stdout.count("helper.py:14: warning[unavailable-name]") == 1
    result = turnout.run(first)
    assert (result.values["language"], result.states["handler"]) == ("postgresql", "failed")
    assert "FileTaskHandler cannot be used in Turnout. Turnout writes task logs itself." in result.logs


def test_what_a_top_level_does_works_and_any_use_raises():
    from airflow.executors.debug_executor import DebugExecutor
    from airflow.jobs.scheduler_job_runner import SchedulerJobRunner as Job
    from airflow.security import permissions
    from airflow.www.app import csrf
    from airflow.www.auth import has_access

    @csrf.exempt
    def exempt(job: Job | None, jobs: list[Job]): ...

    @has_access([(permissions.ACTION_CAN_READ, permissions.RESOURCE_WEBSITE)])
    def guarded(): ...

    column = Job.latest_heartbeat
    uses = [exempt, guarded, Job, Job.most_recent_job, DebugExecutor(parallelism=1).start, lambda: Job["key"]]
    for use in [*uses, lambda: bool(column), lambda: f"{column}", lambda: column == 1, lambda: list(column)]:
        with pytest.raises(NotAvailable, match=r"cannot be used in Turnout\. \w+"):
            use()


def test_a_task_triggers_a_run_through_the_api(turnout):
    turnout.add_dag("with DAG('target'):\n    task(lambda: 1, task_id='one')()", "target.py")
    turnout("dags", "reserialize")
    result = turnout.run("""
    from airflow.api.client.local_client import Client
    from airflow.api.common.trigger_dag import trigger_dag

    with DAG("d"):
        first = task(lambda: trigger_dag("target", "a", '{"n": 1}', replace_microseconds=False).conf, task_id="first")()
        first >> task(lambda: Client(None, None).trigger_dag("target", run_id="b")["dag_run_id"], task_id="client")()
        first >> task(lambda: trigger_dag("target", "a"), task_id="again")()
    """)
    assert (result.values["first"], result.values["client"]) == ({"n": 1}, "b")
    assert "DagRunAlreadyExists" in result.reasons["again"]
    assert {run["run_id"] for run in turnout.rows("dags", "list-runs", "target")} == {"a", "b"}


def test_an_import_error_shows_its_causes(turnout):
    path = turnout.add_dag("""
    def settings():
        try:
            return {}["region"]
        except KeyError:
            raise ValueError("no region")
    try:
        settings()
    except ValueError as error:
        raise RuntimeError("not configured") from error
    """)
    lines = turnout("check", exits=2).stderr.splitlines()
    assert [line for line in lines if line and not line.startswith(" ")] == [
        f"{path}:17: RuntimeError: not configured",
        f"Caused by {path}:13: ValueError: no region",
        f"While handling {path}:11: KeyError: 'region'",
    ]
