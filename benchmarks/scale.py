"""Whether a task costs more in a large run, in a large backfill, or beside many waiting sensors."""

import contextlib
import functools
import json
import statistics
import subprocess
import time

import psutil
import sites
from common import TURNOUT, WORKLOADS, fresh_home, run_parts
from contestants import outcome_of, run_turnout
from endurance import FIVE_TASKS
from harness import wait_until

SENSORS = """
from datetime import timedelta
from airflow.sdk import DAG
from airflow.sensors.time_delta import TimeDeltaSensorAsync

with DAG("sensors"):
    for number in range(10_000):
        TimeDeltaSensorAsync(task_id=f"wait_{number}", delta=timedelta(days=1))
"""


def with_peak_memory(workload: str, size: int) -> tuple[float, float]:
    """Milliseconds a task, and the most megabytes that the scheduler and the DAG process each had, together."""
    with fresh_home() as env, open(f"{env['AIRFLOW_HOME']}/out", "w+") as out:
        env |= {"WORKLOAD_SIZE": str(size), "AIRFLOW__CORE__MAX_MAP_LENGTH": str(size)}
        env["AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"] = "0"
        command = [TURNOUT, "run", WORKLOADS / f"{workload}.py", "--json"]
        process, peak = psutil.Popen(command, env=env, stdout=out, stderr=subprocess.DEVNULL), 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                dag_processes = [each for fork_server in process.children() for each in fork_server.children()]
                peak = max(peak, sum(each.memory_info().rss for each in (process, *dag_processes)))
            time.sleep(0.5)
        out.seek(0)
        tasks = json.load(out)["tasks"]
    assert {task["state"] for task in tasks} == {"success"}
    return outcome_of(None, [(task["started_at"], task["ended_at"]) for task in tasks]).ms, peak / 1e6


@functools.cache
def baselines() -> dict[str, float]:
    """Taken once, and first: a small run can be twice as slow just after a large one."""
    return {name: statistics.median(with_peak_memory(name, 1000)[0] for _ in range(3)) for name in ("chain", "fan")}


def large_runs(sizes: tuple[int, ...] = (1000, 10_000)) -> None:
    for workload, base in baselines().items():
        for size in sizes:
            ms, megabytes = with_peak_memory(workload, size)
            print(f"{workload} of {size:,}: {ms:.1f} ms a task, {ms / base:.2f} times {base:.1f}; {megabytes:.0f} MB")


def huge_runs() -> None:
    large_runs((100_000,))


def backfill() -> None:
    chain = statistics.median(run_turnout("chain", 200).ms for _ in range(3))
    with sites.turnout(AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE="False") as site, site.running():
        arguments = "schedule='@daily', start_date=datetime(2020, 1, 1), is_paused_upon_creation=False"
        (site.dags / "d.py").write_text(FIVE_TASKS.format(dag_id="d", arguments=arguments))
        site("backfill", "create", "--dag-id", "d", "--from-date", "2020-01-01", "--to-date", "2022-09-26", "--wait")
        outcome = outcome_of(None, site.sql("SELECT started_at, ended_at FROM turnout_tasks WHERE state = 'success'"))
    assert outcome.tasks == 5000
    print(f"a backfill of 1,000 five-task runs: {outcome.ms:.1f} ms a task, {outcome.ms / chain:.2f} times the chain")


def sensors() -> None:
    def chain_ms(site: sites.Site) -> float:
        return outcome_of(None, site.sql(site.select_tasks, run_id=site.run("chain")[0])).ms

    with sites.turnout(WORKLOAD_SIZE="200") as quiet, sites.turnout(WORKLOAD_SIZE="200") as busy:
        for site in (quiet, busy):
            (site.dags / "chain.py").write_text((WORKLOADS / "chain.py").read_text())
        (busy.dags / "sensors.py").write_text(SENSORS)
        with quiet.running(), busy.running():
            busy("dags", "trigger", "sensors")
            waiting = "SELECT count(*) FROM turnout_tasks WHERE state = 'deferred'"
            wait_until(lambda: busy.sql(waiting) == [(10_000,)], sites.PATIENCE_SECONDS, pause=2)
            processes = len(busy.family())
            ratio = statistics.median(chain_ms(busy) / chain_ms(quiet) for _ in range(7))
    print(
        f"beside 10,000 deferred sensors, with {processes} processes in all, the chain takes {ratio:.2f} times as long"
    )


if __name__ == "__main__":
    run_parts(__doc__, backfill, sensors, large_runs, huge_runs)
