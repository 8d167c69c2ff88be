"""`check` of 500 DAGs that wait for each other, beside only loading their files."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from common import TURNOUT, compile_bytecode, fresh_home, seconds

DAGS = 500
TARGET_SECONDS = 10
# It imports the files as `check` does, and neither reads their code nor checks or stores anything.
LOAD = f"""
import sys
from pathlib import Path
from turnout.operations.workspace import Workspace

with Workspace() as workspace:
    assert sum(len(each.loaded.graphs) for each in workspace.read([Path(sys.argv[1])])) == {DAGS}
"""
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


def check(env: dict[str, str]) -> float:
    began = time.perf_counter()
    done = subprocess.run([TURNOUT, "check", "--json"], env=env, capture_output=True, text=True)
    took = time.perf_counter() - began
    codes = Counter(each["code"] for dag in json.loads(done.stdout)["dags"] for each in dag["findings"])
    assert codes == {"sensor-never-aligned": DAGS // 10, "join-skipped": DAGS // 10}, codes
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    compile_bytecode()
    with fresh_home() as env:
        write(folder := Path(env["AIRFLOW_HOME"], "dags"))
        times = [(seconds(env, sys.executable, "-c", LOAD, folder), check(env)) for _ in range(rounds)]
    load, whole = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"{DAGS} DAGs: loading {load:.1f} s, check {whole:.1f} s")
    print(f"beyond loading: {whole - load:.1f} s (target: under {TARGET_SECONDS} s)")


if __name__ == "__main__":
    main()
