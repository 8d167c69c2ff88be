"""Pausing a DAG by its max_consecutive_failed_dag_runs."""

import time

from turnout.core.graph import Graph
from turnout.core.records import SCHEDULER, RunRecord, iso
from turnout.core.states import RunState
from turnout.store import dags, users
from turnout.store.alerts import history
from turnout.store.db.database import Database


def after_failure(db: Database, run: RunRecord, graph: Graph) -> str | None:
    """Call it in the transaction that stores the failure. If it pauses the DAG, it returns why."""
    most, dag = graph.max_failed_runs, dags.get(db, run.dag_id)
    last = history.last_ended(db, run.dag_id, most)
    if not dag or dag.is_paused or run.id not in last or list(last.values()).count(RunState.FAILED) < most:
        return None
    now, which = time.time(), f"its last {most} runs" if most > 1 else "its last run"
    because = (
        f"the DAG was paused at {iso(int(now))}, since {which} failed and it has "
        f"max_consecutive_failed_dag_runs={most}. The last was {run.run_id}"
    )
    dags.set_paused(db, run.dag_id, True, because)
    users.add_action(db, now, SCHEDULER, "paused the DAG", run.dag_id, run.run_id)
    return because
