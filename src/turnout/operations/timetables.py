"""Asking a DAG's timetable, and waiting for the answer."""

from turnout.core.errors import Refusal
from turnout.core.graph import Graph, Timing
from turnout.core.records import DagFile
from turnout.operations.workspace import Workspace
from turnout.runner.protocol import AskTimetable, Planned
from turnout.scheduler import timetabling


def ask(workspace: Workspace, graph: Graph, file: DagFile, work: AskTimetable) -> Planned:
    answers: list[Planned] = []
    timetabling.ask(workspace.hosts, Timing.of(graph), lambda: file, work, answers.append)
    while not answers:
        workspace.loop.flush()
        workspace.loop.wait()
    if answers[0].error:
        raise Refusal(answers[0].error)
    return answers[0]
