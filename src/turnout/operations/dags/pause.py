"""Pausing a DAG, looking ahead in its schedule, and deleting its history."""

from collections.abc import Collection

from turnout.control import owners
from turnout.core.errors import UserError, listing
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState
from turnout.core.timetables import Plan
from turnout.operations.dags import timetables
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import AskTimetable
from turnout.store import backfills, dags, ownership, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database

# Few enough that a scheduler never waits long for the database.
_RUNS_PER_TRANSACTION = 200


def set_paused(db: Database, dag_id: str, paused: bool) -> None:
    """Tasks that are running go on. No other starts while the DAG is paused. Its subdags follow it."""
    with db.transaction():
        for each in _with_subdags(db, dag_id):
            dags.set_paused(db, each, paused)
    owners.wake(SCHEDULER)


def _with_subdags(db: Database, dag_id: str) -> list[str]:
    tasks = versions.load(db, dag.version_id).graph.tasks if (dag := dags.get(db, dag_id)) else ()
    return [dag_id, *(each for task in tasks if task.subdag for each in _with_subdags(db, task.subdag))]


def next_runs(workspace: Workspace, dag: DagRecord, most: int) -> tuple[Plan, ...]:
    _, graph, file = versions.load(workspace.db, dag.version_id)
    work = AskTimetable(dag_id=dag.dag_id, last=dag.last_interval, most=most)
    return timetables.ask(workspace, graph, file, work).plans


def delete_runs(db: Database, records: Collection[RunRecord]) -> None:
    ids = [run.id for run in records]
    with db.transaction():
        refuse_if_under_way([current for run in ids if (current := runs.by_id(db, run))])
        runs.delete(db, ids)
    owners.wake(SCHEDULER)


def delete(db: Database, dag_id: str) -> int:
    """Returns the number of runs and tasks. Their logs stay, and so does the DAG's file."""
    return sum(_delete_one(db, each) for each in _with_subdags(db, dag_id))


def _delete_one(db: Database, dag_id: str) -> int:
    deleted = 0
    while True:
        with db.transaction():
            refuse_if_under_way(ownership.owned_of(db, dag_id))
            batch = runs.find(db, dag_id, limit=_RUNS_PER_TRANSACTION)
            deleted += runs.delete(db, [run.id for run in batch])
            if len(batch) < _RUNS_PER_TRANSACTION:
                backfills.forget_dag(db, dag_id)
                dags.reset(db, dag_id)
                break
    owners.wake(SCHEDULER)
    return deleted


def refuse_if_under_way(records: list[RunRecord]) -> None:
    def is_held(run: RunRecord) -> bool:
        return run.owner is not None and run.owner != SCHEDULER and owners.is_alive(run.owner)

    if busy := [run for run in records if (run.state is RunState.RUNNING and run.owner) or is_held(run)]:
        raise UserError(
            f"{busy[0].dag_id} is still running, in {listing([run.run_id for run in busy])}. Wait for that, "
            f"or end it with: turnout dags mark {busy[0].dag_id} {busy[0].run_id} failed"
        )
