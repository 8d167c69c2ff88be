"""The scheduler over time: with many stored runs, over many tasks, after a crash, and as files change."""

import signal
import sqlite3
import statistics
import time
from contextlib import closing

import psutil
import sites
from common import run_parts, seconds
from harness import wait_until
from sites import Site

FIVE_TASKS = """
from datetime import datetime, timedelta
from airflow.sdk import DAG, chain, task

with DAG("{dag_id}", {arguments}):
    chain(*(task(lambda: 1, task_id=f"t{{number}}")() for number in range(5)))
"""


def add_dag(site: Site, dag_id: str = "d", runs: int = 0) -> None:
    dates = f"start_date=datetime(2020, 1, 1), end_date=datetime(2020, 1, 1) + timedelta(hours={runs - 1})"
    arguments = f"schedule='@hourly', catchup=True, is_paused_upon_creation=False, {dates}" if runs else ""
    (site.dags / f"{dag_id}.py").write_text(FIVE_TASKS.format(dag_id=dag_id, arguments=arguments))


def copy_first_run(site: Site, until: int) -> None:
    """With its tasks, history and XComs, a minute apart into the past."""
    with closing(sqlite3.connect(site.home / "turnout.db")) as db, db:
        (last,) = db.execute("SELECT max(id) FROM turnout_runs").fetchone()
        numbers = (
            f"WITH RECURSIVE numbers(n) AS (SELECT {last + 1} UNION ALL SELECT n + 1 FROM numbers LIMIT {until - last})"
        )
        run = {"id": "n", "run_id": "'copy_' || n", "logical_date": "logical_date - 60 * n"}
        rest = {"id": "NULL", "run": "n"}
        for table, changed in {"runs": run, "tasks": rest, "changes": rest, "xcoms": rest}.items():
            columns = [changed.get(row[1], f'"{row[1]}"') for row in db.execute(f"PRAGMA table_info(turnout_{table})")]
            source = f"FROM numbers CROSS JOIN turnout_{table} WHERE {'id' if table == 'runs' else 'run'} = 1"
            db.execute(f"{numbers} INSERT INTO turnout_{table} SELECT {', '.join(columns)} {source}")


def run_ms(site: Site) -> float:
    site("dags", "trigger", "d", "--wait")
    return site.sql("SELECT ended_at - queued_at FROM turnout_runs ORDER BY id DESC LIMIT 1")[0][0] * 1000


def stored_runs() -> None:
    with sites.turnout() as few, sites.turnout() as many, few.running(), many.running():
        for site, count in [(few, 10_000), (many, 100_000)]:
            add_dag(site)
            run_ms(site)
            copy_first_run(site, count)
        for name, measure in {
            "a five-task run, from queued to ended": run_ms,
            "dags list-runs": lambda site: seconds(site.env, site.command, "dags", "list-runs", "d") * 1000,
            "dags list": lambda site: seconds(site.env, site.command, "dags", "list") * 1000,
        }.items():
            rounds = [(measure(few), measure(many)) for _ in range(11)]
            small, large = (statistics.median(column) for column in zip(*rounds, strict=True))
            print(
                f"{name}: {small:.0f} ms with 10,000 stored runs, {large:.0f} with 100,000: {large / small:.2f} times"
            )


def finished_runs(site: Site) -> int:
    return site.sql("SELECT count(*) FROM turnout_runs WHERE dag_id = 'd' AND state = 'success'")[0][0]


def many_tasks() -> None:
    with sites.turnout() as site:
        # More than are counted, so that the last look finds it as busy as the first.
        add_dag(site, runs=11_000)
        with site.running():
            scheduler = psutil.Process(site.processes[0].pid)
            for runs in (1000, 4000, 7000, 10_000):
                wait_until(lambda runs=runs: finished_runs(site) >= runs, sites.PATIENCE_SECONDS, pause=1)
                memory, files = scheduler.memory_info().rss / 1e6, scheduler.num_fds()
                print(f"after {runs * 5:,} tasks: {memory:.1f} MB resident, {files} open files", flush=True)


def restarts() -> None:
    delays = []
    with sites.turnout() as site:
        add_dag(site, runs=10_000)
        for _ in range(7):
            began, runs = time.time(), finished_runs(site)
            with site.running():
                wait_until(lambda runs=runs: finished_runs(site) > runs + 20, pause=0.5)
                site.processes[0].send_signal(signal.SIGKILL)
                site.processes[0].wait()
            query = "SELECT min(ended_at) FROM turnout_tasks WHERE started_at > :began AND state = 'success'"
            delays.append(site.sql(query, began=began)[0][0] - began)
    print(f"from a restart after SIGKILL to the end of a new task: {statistics.median(delays[1:]):.2f} s")


def new_files() -> None:
    delays = []
    with sites.turnout() as site, site.running():
        for number in range(1, 8):
            began = time.perf_counter()
            add_dag(site, f"d{number}")
            wait_until(lambda number=number: site.sql(site.count_dags)[0][0] == number)
            delays.append(time.perf_counter() - began)
            time.sleep(2)
    print(f"from saving a file to its DAG being stored: {statistics.median(delays[1:]):.2f} s")


if __name__ == "__main__":
    run_parts(__doc__, stored_runs, restarts, new_files, many_tasks)
