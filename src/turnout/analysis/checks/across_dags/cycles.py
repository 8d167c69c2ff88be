"""dag-cycle: DAGs that wait for each other, through sensors, triggers or assets."""

from collections.abc import Iterator

from turnout.analysis.checks.across_dags.project import Project, asset_name, awaited_assets
from turnout.analysis.checks.across_dags.waits import Wait
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.names import certainty
from turnout.analysis.subject import Subject
from turnout.core.errors import listing

_MOST_STEPS_SHOWN = 6


def waiting_cycles(subject: Subject, project: Project) -> Iterator[Finding]:
    if not any(task.awaits for task in subject.graph.tasks):
        return
    reported: set[Wait] = set()
    for cycle in project.waits.cycles(subject.graph.dag_id):
        first = cycle[0]
        if first in reported or first.task_id not in subject.tasks:
            continue
        reported.update(cycle)
        is_recursion = all(each.is_trigger for each in cycle)
        severity = certainty(subject, first.task_id)
        if is_recursion and severity is not Severity.ERROR:
            # A branch may end it on purpose.
            continue
        steps = [_step(wait, needed) for wait, needed in zip(cycle, [*cycle[1:], first], strict=True)]
        if more := steps[_MOST_STEPS_SHOWN:]:
            steps[_MOST_STEPS_SHOWN:] = [f"and so on, through {len(more):,} more"]
        yield Finding(
            Code.DAG_CYCLE,
            severity if all(_is_first(project, each) for each in cycle[1:]) else Severity.WARNING,
            first.task_id,
            f"{first.task_id} waits for itself: {'; '.join(steps)}.",
            subject.tasks[first.task_id].defined_at,
            fix="remove one of the triggers"
            if is_recursion
            else "let one of the sensors wait for an earlier task, or with execution_delta for an earlier run",
        )


def _step(wait: Wait, needed: Wait) -> str:
    part = wait.awaited.group or listing(wait.awaited.task_ids)
    what = f"{part} of {wait.other_dag_id}" if part else f"a run of {wait.other_dag_id}"
    verb = "triggers and waits for" if wait.is_trigger else "waits for"
    then = "" if part == needed.task_id else f", which needs {needed.task_id}"
    return f"in {wait.dag_id}, {wait.task_id} {verb} {what}{then}"


def _is_first(project: Project, wait: Wait) -> bool:
    """Whether nothing can skip the task. The code of another DAG's tasks is not known here."""
    return any(task.task_id == wait.task_id and not task.upstream for task in project.by_id[wait.dag_id].tasks)


def asset_cycles(subject: Subject, project: Project) -> Iterator[Finding]:
    graph = subject.graph
    if not graph.asset_condition or not project.knows_all_triggers or project.has_aliases:
        return
    stuck = project.never_started
    # Each DAG is reached through an asset of the DAG before it.
    paths: dict[str, list[str]] = {graph.dag_id: []}
    queue = [graph.dag_id] if graph.dag_id in stuck else []
    for dag_id in queue:
        for target in awaited_assets(project.by_id[dag_id]):
            for producer in sorted(project.producers(target)) if project.producers(target) <= stuck else ():
                path = [*paths[dag_id], f"{dag_id} needs {asset_name(target)} from {producer}"]
                if producer == graph.dag_id != dag_id:
                    yield Finding(
                        Code.DAG_CYCLE,
                        Severity.WARNING,
                        None,
                        f"{graph.dag_id} waits for itself: {listing(path, most=_MOST_STEPS_SHOWN)}. None of them "
                        "starts unless someone triggers one.",
                        graph.defined_at,
                        fix="give one of them a schedule by time",
                    )
                    return
                if producer not in paths:
                    paths[producer] = path
                    queue.append(producer)
