"""`check` of 500 DAGs that wait for each other, as a whole command and without loading their files."""

import json
import subprocess
import time
from collections import Counter
from pathlib import Path

from common import TURNOUT, compile_bytecode, fresh_home

from turnout.analysis.checks import everything
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.subject import Subject
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.static_analysis.facts import facts_of
from turnout.testing import load

DAGS = 500
TARGET_SECONDS = 10
FAULTS = {"sensor-never-aligned": DAGS // 10, "join-skipped": DAGS // 10}
# 20 tasks: a sensor on the DAG before, a branch with two arms of eight templated commands, a join and an outlet.
FILE = """
from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, chain, task

with DAG("dag_{n}", schedule="{minute} {hour} * * *", params={{"size": 1}}):

    @task.branch
    def pick(params):
        return "a0" if params["size"] > 10 else "b0"

    delta = timedelta(seconds={delta})
    wait = ExternalTaskSensor(
        task_id="wait", external_dag_id="dag_{before}", external_task_id="publish", execution_delta=delta
    )
    branch = wait >> pick()
    join = BashOperator(task_id="join", bash_command="true", trigger_rule="{rule}")
    for arm in "ab":
        command = "load {n} %d {{{{ params.size }}}} {{{{ ti.xcom_pull(task_ids='pick') }}}}"
        chain(branch, *[BashOperator(task_id=f"{{arm}}{{i}}", bash_command=command % i) for i in range(8)], join)
    join >> BashOperator(task_id="publish", bash_command="true", outlets=[Asset("table_{n}")])
"""


def write(folder: Path) -> None:
    """Each DAG runs a minute after the one before it. The first waits for the last, so all are in one circle."""
    for n in range(DAGS):
        delta = 60 if n else 86400 - (DAGS - 1) * 60
        text = FILE.format(
            n=n,
            hour=n // 60,
            minute=n % 60,
            before=(n - 1) % DAGS,
            delta=delta + 30 * (n % 10 == 1),
            rule="all_success" if n % 10 == 2 else "none_failed_min_one_success",
        )
        (folder / f"dag_{n}.py").write_text(text)


def command(env: dict[str, str]) -> float:
    began = time.perf_counter()
    done = subprocess.run([TURNOUT, "check", "--json"], env=env, capture_output=True, text=True)
    took = time.perf_counter() - began
    codes = Counter(each["code"] for dag in json.loads(done.stdout)["dags"] for each in dag["findings"])
    assert codes == FAULTS, codes
    return took


def beyond_loading(folder: Path) -> float:
    """Reading the code of every task, and all checks, on one core. The command reads the code on all cores."""
    dags = [load(path) for path in folder.glob("*.py")]
    graphs = list(map(freeze, dags))
    began = time.perf_counter()
    project, codes = Project(graphs, is_whole=True), Counter[str]()
    for graph, dag in zip(graphs, dags, strict=True):
        subject = Subject(graph, facts_of(dag))
        codes.update(each.code for each in everything.in_project(everything.check(subject), subject, project).findings)
    took = time.perf_counter() - began
    assert codes == FAULTS, codes
    return took


def main() -> None:
    compile_bytecode()
    with fresh_home() as env:
        write(folder := Path(env["AIRFLOW_HOME"], "dags"))
        print(f"check of {DAGS} DAGs: {command(env):.1f} s")
        print(f"beyond loading them: {beyond_loading(folder):.1f} s (target: under {TARGET_SECONDS} s)")


if __name__ == "__main__":
    main()
