"""What keeps a queued run or a scheduled task from starting. Each answer completes "it waits because ..."."""

from turnout.core.events import Instance
from turnout.core.graph import Graph
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.scheduler import owners
from turnout.store import dags, runs
from turnout.store.database import Database


def of_run(db: Database, run: RunRecord, graph: Graph) -> str | None:
    if run.state.finished:
        return None
    if not run.owner or not owners.is_alive(run.owner):
        if run.owner == owners.SCHEDULER:
            return "no scheduler is running. Start one with: turnout scheduler"
        return f"the command that was running it is gone. Run it again with --run-id {run.run_id}"
    if run.state is not RunState.QUEUED:
        return None
    if (dag := dags.get(db, run.dag_id)) and dag.is_paused:
        return f"the DAG is paused. To let it run: turnout dags unpause {run.dag_id}"
    if len(runs.find(db, run.dag_id, states=[RunState.RUNNING])) >= graph.max_active_runs:
        return f"the DAG is at its max_active_runs of {graph.max_active_runs}"
    return None


def of_task(db: Database, run: RunRecord, graph: Graph, task: Instance) -> str | None:
    if task.state.finished or (hold := of_run(db, run, graph)):
        return None if task.state.finished else hold
    running = sum(each.state is TaskState.RUNNING for each in runs.instances(db, run.id))
    if task.state is TaskState.SCHEDULED and running >= graph.max_active_tasks:
        return f"the run is at the DAG's max_active_tasks of {graph.max_active_tasks}"
    return None
