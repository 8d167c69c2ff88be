"""Comparing each DAG as it loads here with what Airflow has stored of it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from turnout import extensions
from turnout.core import timetables
from turnout.core.errors import UserError, listing
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import iso
from turnout.core.timetables import Plan
from turnout.operations.migrate import next_runs, serialized_dags
from turnout.operations.migrate.findings import Findings, Kind
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.serialized_dags import SerializedDag, SerializedTask
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import ParseResult

_GRAPH_ADVICE = (
    "If the file builds its tasks from environment variables, export Airflow's here. If it reads the clock or another "
    "system, this may be chance. See ours with: turnout graph FILE"
)
_NEXT_RUN_ADVICE = (
    "If Airflow gets settings such as its time zone from environment variables, export them here. Or give the DAG a "
    "timetable, a time zone and catchup of its own."
)
_TIMETABLE_ADVICE = "Mend its timetable, or the DAG gets no runs."
_PARSE_ADVICE = "Let Airflow parse the files, or run `airflow dags reserialize`, and plan again."
_NEXT_RUN_IS_OLD = "Its tasks are the same, but the next run that Airflow has stored is too old to compare"
_NEXT_RUN_OLD_ADVICE = "After the import, and before you unpause it, look at: turnout dags next-execution DAG_ID"


class Result(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    MISSING = "missing"
    NOT_COMPARED = "not-compared"


class Difference(NamedTuple):
    what: str
    # Ids of tasks, or edges.
    where: list[str]


@dataclass
class ComparedDag:
    dag_id: str
    file: str
    result: Result
    differences: list[Difference] = field(default_factory=list)
    next_run: next_runs.Comparison | None = None


class Comparer:
    def __init__(self, airflow: Installation, workspace: Workspace, findings: Findings) -> None:
        self._airflow, self._workspace, self._findings = airflow, workspace, findings
        self._next_runs = next_runs.stored(airflow)

    def compare(self, graph: Graph, parsed: ParseResult, theirs: SerializedDag | None) -> ComparedDag:
        dag_id, stored = graph.dag_id, self._next_runs.get(graph.dag_id)
        compared = ComparedDag(dag_id, parsed.file.path, Result.NOT_COMPARED)
        if not theirs:
            why = "What Airflow has stored of it cannot be read" if stored else "Airflow does not have it"
            self._findings.add(Kind.NOT_COMPARED, why, _PARSE_ADVICE, dag_id)
            return compared
        compared.differences = differences(graph, theirs)
        # A subdag's runs are made by its parent.
        if stored and not graph.parent:
            try:
                compared.next_run = next_runs.compare(self._workspace, graph, parsed.file, stored, theirs.start)
            except UserError as error:
                message = str(error).splitlines()[0].replace(f" of {dag_id}", "", 1)
                self._findings.add(Kind.DIFFERENT_NEXT_RUN, message, _TIMETABLE_ADVICE, dag_id, breaks=True)
                compared.result = Result.DIFFERENT
        agrees = compared.next_run.agrees if compared.next_run else True
        if compared.differences or agrees is False:
            if stored and self._has_changed(dag_id, parsed, stored.parsed_at):
                self._findings.add(Kind.NOT_COMPARED, "It has changed since Airflow parsed it", _PARSE_ADVICE, dag_id)
            else:
                self._add_differences(graph, compared)
        elif agrees is None:
            self._findings.add(Kind.NOT_COMPARED, _NEXT_RUN_IS_OLD, _NEXT_RUN_OLD_ADVICE, dag_id)
        elif compared.result is not Result.DIFFERENT:
            compared.result = Result.SAME
        return compared

    def _add_differences(self, graph: Graph, compared: ComparedDag) -> None:
        compared.result = Result.DIFFERENT
        for what, where in compared.differences:
            message = f"{what} ({listing(where, most=3)})"
            self._findings.add(Kind.DIFFERENT_GRAPH, message, _GRAPH_ADVICE, graph.dag_id, breaks=True)
        if (next_run := compared.next_run) and next_run.agrees is False:
            schedule = timetables.summary(graph.schedule)
            message = f"{schedule}: Airflow has {_in_words(next_run.theirs)}, and Turnout {_in_words(next_run.ours)}"
            self._findings.add(Kind.DIFFERENT_NEXT_RUN, message, _NEXT_RUN_ADVICE, graph.dag_id, breaks=True)

    def _has_changed(self, dag_id: str, parsed: ParseResult, parsed_at: float) -> bool:
        text = serialized_dags.source_code(self._airflow, dag_id)
        if text is not None and text.lstrip("\ufeff").splitlines() != parsed.file.text.lstrip("\ufeff").splitlines():
            return True
        # If the same text has a later time, the folder has been copied, and its times say nothing.
        folders = tuple(os.path.join(each, "") for each in (parsed.file.root, extensions.plugins_folder()))
        read = [it for it in parsed.loaded.files_read if it.path.startswith(folders) and not it.path.endswith("/")]
        newest = max((stamp.modified_ns for stamp in read), default=0)
        return parsed.stamp.modified_ns <= parsed_at * 1e9 < newest


def differences(graph: Graph, theirs: SerializedDag) -> list[Difference]:
    found = defaultdict[str, list[str]](list)
    ours = {task.task_id: task for task in graph.tasks}
    found["Tasks that only Airflow has"] += theirs.tasks.keys() - ours.keys()
    found["Tasks that only Turnout has"] += ours.keys() - theirs.tasks.keys()
    shared = {task_id: task for task_id, task in theirs.tasks.items() if task_id in ours}
    for task_id in shared:
        for what, where in _of_task(ours[task_id], shared):
            found[what].append(where)
    return [Difference(what, sorted(where)) for what, where in found.items() if where]


def _of_task(ours: TaskSpec, shared: Mapping[str, SerializedTask]) -> Iterator[tuple[str, str]]:
    """The edges of a task that only one side has are left out, since that task is reported."""
    theirs = shared[ours.task_id]
    for parent in theirs.upstream.symmetric_difference(ours.upstream):
        if parent in shared:
            side = "Airflow" if parent in theirs.upstream else "Turnout"
            yield f"Edges that only {side} has", f"{parent} >> {ours.task_id}"
    if theirs.rule != ours.rule:
        yield f"The rule is {theirs.rule} in Airflow, and {ours.rule} here", ours.task_id
    if theirs.is_mapped != bool(ours.expansion):
        yield f"Tasks that only {'Airflow' if theirs.is_mapped else 'Turnout'} maps", ours.task_id
    if theirs.role != ours.role:
        yield f"A {theirs.role} task in Airflow is a {ours.role} task here", ours.task_id


def _in_words(plan: Plan | None) -> str:
    if not plan:
        return "no next run"
    date, due = (iso(round(each)).removesuffix("+00:00") for each in (plan.interval.start, plan.run_after))
    return f"a run at {due}Z" + ("" if date == due else f" for {date}Z")
