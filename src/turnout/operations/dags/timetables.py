"""Evaluating a DAG's timetable, and waiting for the result."""

from turnout.core.errors import UserError
from turnout.core.graph import Graph, Timing
from turnout.core.records import DagFile
from turnout.core.timetables import Plan
from turnout.operations.workspace import Workspace
from turnout.parsing import timetables
from turnout.runner.ipc.protocol import AskTimetable, Planned
from turnout.store import versions
from turnout.store.dags import DagRecord


def evaluate(workspace: Workspace, graph: Graph, file: DagFile, work: AskTimetable) -> Planned:
    results: list[Planned] = []
    timetables.ask(workspace.dag_processes, Timing.of(graph), lambda: file, work, results.append)
    while not results:
        workspace.loop.wait()
    if results[0].error:
        raise UserError(results[0].error)
    return results[0]


def next_runs(workspace: Workspace, dag: DagRecord, most: int) -> tuple[Plan, ...]:
    _, graph, file = versions.load(workspace.db, dag.version_id)
    work = AskTimetable(dag_id=dag.dag_id, last=dag.last_interval, most=most)
    return evaluate(workspace, graph, file, work).plans
