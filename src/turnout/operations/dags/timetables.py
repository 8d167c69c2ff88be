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


def ask(workspace: Workspace, graph: Graph, file: DagFile, work: AskTimetable) -> Planned:
    answers: list[Planned] = []
    timetables.ask(workspace.dag_processes, Timing.of(graph), lambda: file, work, answers.append)
    while not answers:
        workspace.loop.wait()
    if answers[0].error:
        raise UserError(answers[0].error)
    return answers[0]


def next_runs(workspace: Workspace, dag: DagRecord, most: int) -> tuple[Plan, ...]:
    _, graph, file = versions.load(workspace.db, dag.version_id)
    work = AskTimetable(dag_id=dag.dag_id, last=dag.last_interval, most=most)
    return ask(workspace, graph, file, work).plans
