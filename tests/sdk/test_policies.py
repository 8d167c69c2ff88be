"""Cluster policies, wherever DAGs load."""

import json

import pytest
from harness import wait_until

SETTINGS = "home/config/airflow_local_settings.py"

POLICIES = """
from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation

def dag_policy(it):
    if "draft" in it.tags:
        raise AirflowClusterPolicySkipDag("a draft")
    if not it.tags:
        raise AirflowClusterPolicyViolation(f"{it.dag_id} needs a tag")

def task_policy(task):
    task.retries += 2
    task.owner = {"odd": None}[task.task_id].title() if task.task_id == "odd" else "platform"

def get_airflow_context_vars(context):
    return {"team": "data"}
"""

DAGS = """
def seen(n=0, task=None):
    return [task.retries, task.owner, os.environ["AIRFLOW_CTX_TEAM"]]

with DAG("good", tags=["a"]):
    task(seen, task_id="plain")()
    task(seen, task_id="mapped").expand(n=[1])
with DAG("draft", tags=["draft"]):
    task(seen, task_id="plain")()
with DAG("untagged"):
    task(seen, task_id="plain")()
with DAG("crashes", tags=["a"]):
    task(seen, task_id="odd")()
"""
SEEN = [2, "platform", "data"]


@pytest.mark.parametrize("per_task", [False, True])
def test_policies_change_tasks_once(turnout, per_task):
    turnout.set("turnout", "import_per_task", per_task)
    turnout.write(POLICIES, SETTINGS, prelude="")
    turnout.add_dag("def task_policy(task): raise SystemExit", "airflow_local_settings.py")
    assert turnout.run(turnout.add_dag(DAGS), "--dag", "good").values == {"plain": SEEN, "mapped[0]": SEEN}


def test_a_violation_is_an_import_error_that_spares_the_other_dags(turnout):
    settings, path = turnout.write(POLICIES, SETTINGS, prelude=""), turnout.add_dag(DAGS)

    [row] = json.loads(turnout("dags", "list-import-errors", "-o", "json", exits=1).stdout)

    assert row["filepath"] == str(path)
    assert row["error"].startswith(f"{path}:17: AirflowClusterPolicyViolation: untagged needs a tag")
    assert "AirflowClusterPolicyError: The cluster's task_policy failed on the task odd of crashes" in row["error"]
    assert f"Caused by {settings}:12: AttributeError" in row["error"]
    assert [dag["dag_id"] for dag in turnout.rows("dags", "list")] == ["good"]
    assert "untagged needs a tag" in turnout("check", exits=2).stderr
    assert "untagged needs a tag" in turnout("run", path, "--dag", "untagged", exits=2).stderr
    assert "'platform', 'data'" in turnout("tasks", "test", "good", "plain").stdout


def test_policies_run_in_a_teams_tests(turnout):
    turnout.write(POLICIES, SETTINGS, prelude="")
    turnout.add_dag(DAGS)
    turnout.write(DAGS.partition('with DAG("draft"')[0], "one.py")
    script = """
    import json
    from airflow.models import DagBag
    from turnout import testing

    values = testing.run("one.py").values
    bag = DagBag()
    print(json.dumps([values["plain"], bag.dag_ids, len(bag.import_errors), "pluggy" in sys.modules]))
    """
    output = turnout(turnout.write(script, "script.py"), program="python").stdout
    assert json.loads(output.splitlines()[-1]) == [SEEN, ["good"], 1, False]


def test_a_package_has_its_policy_applied_after_the_local_one(turnout):
    package = """
    from airflow.policies import hookimpl

    @hookimpl
    def task_policy(task):
        task.owner += "+package"
    """
    turnout.write(package, "site/rules.py", prelude="")
    turnout.write("Name: rules\nVersion: 1\n", "site/rules-1.dist-info/METADATA", prelude="")
    turnout.write("[airflow.policy]\nrules = rules\n", "site/rules-1.dist-info/entry_points.txt", prelude="")
    turnout.write("def policy(task): task.owner = 'local'", "site/airflow_local_settings.py", prelude="")
    turnout.env["PYTHONPATH"] = str(turnout.folder / "site")
    result = turnout.run("with DAG('d'):\n    task(lambda task: task.owner, task_id='owner')()")
    assert result.values == {"owner": "local+package"}


def test_a_scheduler_follows_the_local_settings_as_they_are_made_broken_and_mended(turnout):
    def owners():
        return [dag["owners"] for dag in turnout.rows("dags", "list")]

    turnout.add_dag("with DAG('d'):\n    task(print, task_id='t')()")
    assert owners() == [["airflow"]]
    scheduler = turnout.start("scheduler")
    settings = turnout.write("import absent_library", SETTINGS, prelude="")
    wait_until(lambda: f"{settings}:1: ModuleNotFoundError" in scheduler.err.read_text() + scheduler.out.read_text())
    turnout.write("def task_policy(task): task.owner = 'platform'", SETTINGS, prelude="")
    wait_until(lambda: owners() == [["platform"]])


def test_a_policy_gives_a_file_its_own_time_limit(turnout):
    turnout.write("def get_dagbag_import_timeout(path): return 0.05 if 'slow' in path else None", SETTINGS, prelude="")
    slow = turnout.add_dag("time.sleep(60)", "slow.py")
    assert "still being imported after 0.05 s" in turnout("check", slow, exits=2).stderr


def test_a_policy_can_lift_the_time_limit(turnout):
    turnout.set("core", "dagbag_import_timeout", 0.5)
    turnout.write("def get_dagbag_import_timeout(path): return 0", SETTINGS, prelude="")
    # Longer than the limit and the grace that the scheduler adds to it.
    assert turnout("check", turnout.add_dag("time.sleep(3.7)\ndag = DAG('d')")).stdout.startswith("Checked d ")
