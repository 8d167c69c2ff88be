"""What a listener and StatsD add to a task of the chain. Each round has its own order, so drift skews all alike."""

import argparse
import json
import random
import statistics
from contextlib import closing
from pathlib import Path

from common import TURNOUT, WORKLOADS, call, compile_bytecode, fresh_home
from contestants import outcome_of
from receivers import StatsD

PLUGIN = """
import os
import sys

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin


def note(text):
    with open(os.path.join(os.environ["AIRFLOW_HOME"], "heard"), "a") as heard:
        print(text, file=heard)


@hookimpl
def on_task_instance_running(previous_state, task_instance):
    note(task_instance.task_id)


@hookimpl
def on_task_instance_success(previous_state, task_instance):
    note(task_instance.task_id)


@hookimpl
def on_dag_run_success(dag_run, msg):
    note(dag_run.run_id)


class Audit(AirflowPlugin):
    name = "audit"
    listeners = [sys.modules[__name__]]
"""
SETTINGS = {"nothing": (False, False), "StatsD": (False, True), "a listener": (True, False), "both": (True, True)}


def chain_ms(size: int, has_listener: bool, has_statsd: bool) -> tuple[float, float]:
    """For the whole chain, and for its second half, by when the consumers' processes have started."""
    with fresh_home() as env, closing(StatsD()) as statsd:
        home = Path(env["AIRFLOW_HOME"])
        if has_listener:
            (home / "plugins").mkdir()
            (home / "plugins/audit.py").write_text(PLUGIN)
        env |= {"WORKLOAD_SIZE": str(size), "AIRFLOW__METRICS__STATSD_ON": str(has_statsd)}
        env |= {"AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1", "AIRFLOW__METRICS__STATSD_PORT": str(statsd.port)}
        tasks = json.loads(call(env, TURNOUT, "run", WORKLOADS / "chain.py", "--json"))["tasks"]
        assert not has_listener or len((home / "heard").read_text().split()) == 2 * size + 1
    assert len(statsd.values("airflow.ti_successes")) == size * has_statsd
    spans = [(task["started_at"], task["ended_at"]) for task in tasks]
    return outcome_of("chain", None, spans).ms, outcome_of("chain", None, spans[size // 2 :]).ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--size", type=int, default=1000)
    args = parser.parse_args()
    compile_bytecode()
    orders = (random.sample(list(SETTINGS), len(SETTINGS)) for _ in range(args.rounds))
    rounds = [{name: chain_ms(args.size, *SETTINGS[name]) for name in order} for order in orders]
    print("| With | The whole chain | Its second half |\n|---|---|---|")
    for name in SETTINGS:
        cells = [
            f"{statistics.median(each[name][part] for each in rounds):.1f} ms, "
            f"{statistics.median(each[name][part] / each['nothing'][part] for each in rounds):.2f}x"
            for part in (0, 1)
        ]
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
