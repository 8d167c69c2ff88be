"""Importing and replaying a long history. Airflow 2.11 makes the tables, and SQL fills them."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from common import TURNOUT, environment, run_parts
from environments.filled_airflow import FilledAirflow, new_airflow
from servers import running_postgres

DAGS, STEPS = 50, 16
TASKS = ["choose", "left", "right", "join", *(f"step_{number:02}" for number in range(STEPS))]
DAG_FILE = f"""
from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.models.baseoperator import chain

for number in range({DAGS}):
    with DAG(f"dag_{{number}}", schedule="@hourly", start_date=datetime(2020, 1, 1)):
        left, right, *steps = (task(lambda: 1, task_id=name)() for name in ["left", "right", *{TASKS[4:]}])
        join = task(lambda: 1, task_id="join", trigger_rule="none_failed_min_one_success")()
        chain(task.branch(lambda: "left", task_id="choose")(), [left, right], join, *steps)
"""


def fill(airflow: FilledAirflow, instances: int) -> None:
    """One run in twenty fails halfway. Each task that succeeds has an XCom."""
    (airflow.home / "dags").mkdir()
    (airflow.home / "dags/history.py").write_text(DAG_FILE)
    airflow.airflow("dags", "reserialize")
    is_sqlite = airflow.database_url.startswith("sqlite")
    hour = (
        "datetime('2020-01-01', i || ' hours')" if is_sqlite else "timestamptz '2020-01-01 Z' + i * interval '1 hour'"
    )
    binary = "CAST({} AS BLOB)" if is_sqlite else "convert_to({}, 'UTF8')"
    tasks = " UNION ALL ".join(f"SELECT '{name}' AS name" for name in TASKS)
    value = """CASE task_id WHEN 'choose' THEN '{"followed": ["left"]}' ELSE '{"rows": 1234, "path": "s3://a/b"}' END"""
    statements = [
        f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {instances // DAGS // len(TASKS)})
        INSERT INTO dag_run (dag_id, run_id, state, run_type, execution_date, start_date, end_date, clear_number)
        SELECT dag_id, 'scheduled__' || i, CASE WHEN i % 20 = 0 THEN 'failed' ELSE 'success' END, 'scheduled',
            {hour}, {hour}, {hour}, 0 FROM n, dag ORDER BY i""",
        f"""INSERT INTO task_instance (dag_id, run_id, task_id, map_index, state, try_number, max_tries, pool,
            pool_slots, start_date, end_date, updated_at)
        SELECT dag_id, run_id, name, -1, CASE WHEN name = 'right' THEN 'skipped' WHEN state = 'success' THEN state
            WHEN name = 'step_08' THEN 'failed' WHEN name > 'step_08' THEN 'upstream_failed' ELSE 'success' END,
            1, 0, 'default_pool', 1, start_date, end_date, end_date FROM dag_run, ({tasks}) t ORDER BY id""",
        f"""INSERT INTO xcom (dag_run_id, dag_id, run_id, task_id, map_index, key, value, timestamp)
        SELECT r.id, r.dag_id, r.run_id, task_id, -1,
            CASE task_id WHEN 'choose' THEN 'skipmixin_key' ELSE 'return_value' END, {binary.format(value)}, r.end_date
        FROM dag_run r JOIN task_instance t ON t.dag_id = r.dag_id AND t.run_id = r.run_id WHERE t.state = 'success'""",
        *([] if is_sqlite else ["ANALYZE"]),
    ]
    engine = sqlalchemy.create_engine(
        airflow.database_url.replace("psycopg2", "psycopg"), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(sqlalchemy.text(statement))


@contextmanager
def filled(instances: int, url: str | None) -> Iterator[FilledAirflow]:
    programs = environment("airflow-2", "apache-airflow==2.11.2", "cryptography<46", "psycopg2-binary")
    with tempfile.TemporaryDirectory() as folder:
        fill(airflow := new_airflow("2.11.2", programs.parent, Path(folder, "airflow"), url), instances)
        yield airflow


def measured(airflow: FilledAirflow, command: str, url: str | None) -> tuple[dict, str]:
    """The peak memory is that of the largest process."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TURNOUT"))}
    env |= {"TURNOUT_HOME": str(airflow.home.with_name("turnout"))}
    env |= {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url} if url else {}
    arguments, began = [TURNOUT, "migrate", command, *airflow.options, "--json"], time.perf_counter()
    with subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        result, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    return result, f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def measure(name: str, instances: int, source: str | None = None, target: str | None = None) -> None:
    with filled(instances, source) as airflow:
        verified, verify = measured(airflow, "verify", target)
        first, once = measured(airflow, "import", target)
        second, again = measured(airflow, "import", target)
    assert verified["agree"] == first["imported"]["runs"] == instances // len(TASKS)
    assert (first["imported"]["task_instances"], second["imported"]["task_instances"]) == (instances, 0)
    print(f"{name}, {instances:,} task instances: import {once}; again {again}; verify {verify}", flush=True)


def sqlite() -> None:
    for instances in (10**5, 10**6):
        measure("SQLite", instances)


def postgres() -> None:
    with running_postgres(durable=True) as server:
        for instances in (10**5, 10**6):
            source, target = server.new_database().uri, server.new_database().uri
            measure("PostgreSQL", instances, source.replace(":", "+psycopg2:", 1), target)


if __name__ == "__main__":
    run_parts(__doc__, sqlite, postgres)
