"""`check` of 1,000 tasks with 50 branches beside a start of `dags list`, and `simulate` as a test would call it."""

import argparse
import json
import statistics
import subprocess
import time
import timeit
from pathlib import Path

from common import ROOT, TURNOUT, compile_bytecode, fresh_home, seconds

from turnout.testing import load, simulate

JOIN_RULES = {"sound": "none_failed_min_one_success", "every join skipped": "all_success"}

HEAD = """
from airflow.sdk import DAG, chain, task

@task
def work():
    pass

with DAG("branches", params={"size": 1}):
    join = []
"""
# 20 tasks: a branch, three arms of six, and a join. Written out for each stage, so that its returns are literals.
STAGE = """
    @task.branch
    def pick_{n}(params):
        if params["size"] > 100:
            return "a0_{n}"
        return "b0_{n}" if params["size"] > 10 else "c0_{n}"

    branch = join >> pick_{n}()
    join = work.override(task_id="join_{n}", trigger_rule="{rule}")()
    for arm in "abc":
        chain(branch, *[work.override(task_id=f"{{arm}}{{step}}_{n}")() for step in range(6)], join)
"""


def check(env: dict[str, str], rule: str) -> float:
    file = Path(env["AIRFLOW_HOME"], "branches.py")
    file.write_text(HEAD + "".join(STAGE.format(n=n, rule=rule) for n in range(50)))
    began = time.perf_counter()
    done = subprocess.run([TURNOUT, "check", file, "--json"], env=env, capture_output=True, text=True)
    took = time.perf_counter() - began
    [dag] = json.loads(done.stdout)["dags"]
    # A branch that was not read, or a wrong answer, would be no measure of the work.
    assert not dag["not_analysed"] and bool(dag["never_runs"]) == (rule == "all_success"), dag
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    compile_bytecode()
    with fresh_home() as env:
        # The first round is left out: it makes the database, and fills the caches.
        _, *rounds = [
            [seconds(env, TURNOUT, "dags", "list"), *(check(env, rule) for rule in JOIN_RULES.values())]
            for _ in range(args.rounds + 1)
        ]
    start, *checks = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"dags list: {start:.2f} s")
    for name, took in zip(JOIN_RULES, checks, strict=True):
        print(f"check, {name}: {took:.2f} s, or {took / start:.1f} starts of dags list")
    file = ROOT / "examples/shipping.py"
    for name, source in {"a loaded DAG": load(file), "a file": file}.items():
        times = timeit.repeat(lambda source=source: simulate(source, choose={"choose": "by_air"}), number=1, repeat=200)
        print(f"simulate, of {name} with 6 tasks: {statistics.median(times) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
