"""Deleting runs, or the whole history of a DAG."""

from collections.abc import Collection

from turnout.control import owners
from turnout.core.errors import UserError, listing
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState
from turnout.operations.actor import Actor
from turnout.operations.dags.pause import with_subdags
from turnout.store import backfills, dags, imports, ownership, runs
from turnout.store.db.database import Database

# Transactions are kept this small so that a scheduler never waits long for the database.
RUNS_PER_TRANSACTION = 200


def delete_runs(actor: Actor, db: Database, records: Collection[RunRecord]) -> None:
    ids = [run.id for run in records]
    with db.transaction():
        refuse_if_under_way([current for run in ids if (current := runs.by_id(db, run))])
        runs.delete(db, ids)
        for run in records:
            actor.audit(db, "deleted the run", run.dag_id, run.run_id)
    owners.wake(SCHEDULER)


def delete_dag(actor: Actor, db: Database, dag_id: str) -> int:
    """Deletes the DAG's runs, and returns the number of runs and tasks. Logs and the DAG's file are kept."""
    return sum(_delete_one(actor, db, each) for each in with_subdags(db, dag_id))


def _delete_one(actor: Actor, db: Database, dag_id: str) -> int:
    deleted = 0
    while True:
        with db.transaction():
            refuse_if_under_way(ownership.owned_of(db, dag_id))
            batch = runs.find(db, dag_id, limit=RUNS_PER_TRANSACTION)
            deleted += runs.delete(db, [run.id for run in batch])
            if len(batch) < RUNS_PER_TRANSACTION:
                backfills.forget_dag(db, dag_id)
                imports.forget_dag(db, dag_id)
                dags.reset(db, dag_id)
                actor.audit(db, "deleted every run", dag_id)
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
