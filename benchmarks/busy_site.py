"""Gives a site 1,000 DAGs, 200,000 hourly runs and a million task instances. One run in 50 has failed."""

import time

import httpx
import sqlalchemy
from harness import wait_until
from sites import Site

DAGS, RUNS_EACH, ACTIONS, WAITING = 1000, 200, 50_000, 100

SOURCE = f"""
from airflow.sdk import DAG, chain, task

for number in range({DAGS}):
    with DAG(f"d{{number}}", tags=[f"team_{{number % 10}}"], is_paused_upon_creation=False):
        pools = ["narrow" if number < {WAITING} else "default_pool", *["default_pool"] * 4]
        chain(*(task(lambda: 1, task_id=f"t{{step}}", pool=pool)() for step, pool in enumerate(pools)))
"""
_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
_RUNS = f"""
    {_NUMBERS.format(RUNS_EACH)}
    INSERT INTO turnout_runs (dag_id, run_id, version_id, run_type, state, reason, conf, logical_date, interval_start,
        interval_end, run_after, queued_at, started_at, ended_at, triggered_by)
    SELECT dag_id, 'scheduled__' || n, version_id, 'scheduled',
        CASE WHEN (version_id + n) % 50 = 0 THEN 'failed' ELSE 'success' END, '{{"kind": "LeavesEnded"}}', '{{}}',
        at, at, at, at, at, at + 1, at + 60, 'timetable'
    FROM (SELECT n, :now - 3600 * n AS at FROM numbers) AS hours, turnout_dags ORDER BY n DESC
"""
_TASKS = """
    INSERT INTO turnout_tasks (run, task_id, map_index, state, reason, try_number, max_tries, launch, resumes, pokes,
        started_at, ended_at, items)
    SELECT r.id, v.task_id, -1, CASE WHEN v.task_id = 't4' THEN r.state ELSE 'success' END,
        CASE WHEN v.task_id = 't4' AND r.state = 'failed'
            THEN '{"kind": "Raised", "exception": "KeyError", "message": "day", "where": ["many.py", '
                || (r.id % 41) || ']}'
            ELSE '{"kind": "Completed"}' END,
        1, 0, 1, false, 0, r.started_at, r.ended_at, 0
    FROM turnout_runs r JOIN turnout_version_tasks v ON v.version_id = r.version_id ORDER BY r.id
"""
_ACTIONS = f"""
    {_NUMBERS.format(ACTIONS)}
    INSERT INTO turnout_actions (at, "user", what, dag_id, run_id)
    SELECT :now - {ACTIONS} + n, 'u', 'cleared t1, t2 and t3', 'd' || n % {DAGS}, 'scheduled__1' FROM numbers
"""


def fill(site: Site, http: httpx.Client) -> None:
    """A run of each of the first DAGs is left waiting for a pool."""
    (site.dags / "many.py").write_text(SOURCE)
    site.await_dags(DAGS)
    site("pools", "set", "narrow", "0", "")
    with site.engine.begin() as db:
        for statement in (_RUNS, _TASKS, _ACTIONS):
            db.execute(sqlalchemy.text(statement), {"now": time.time()})
        # PostgreSQL does this by itself within a minute. SQLite never does.
        if db.dialect.name == "postgresql":
            db.execute(sqlalchemy.text("ANALYZE"))
    for number in range(WAITING):
        http.post(f"/api/v2/dags/d{number}/dagRuns", json={"logical_date": None}).raise_for_status()
    wait_until(lambda: site.sql("SELECT count(*) FROM turnout_runs WHERE state = 'running'") == [(WAITING,)], pause=1)
