"""All that differs between two versions of one DAG."""

from turnout.analysis.diff import definitions, outcomes
from turnout.analysis.diff.change import Difference
from turnout.analysis.subject import Choice, Subject


def compare(old: Subject, new: Subject) -> Difference:
    # Most DAGs of a project are untouched by a change, and need no solver.
    of_runs = Difference() if _shape(old) == _shape(new) else outcomes.compare(old, new)
    changes = (*definitions.of_tasks(old, new), *of_runs.changes, *definitions.of_settings(old.graph, new.graph))
    return Difference(changes, of_runs.not_analysed)


def _shape(subject: Subject) -> object:
    """All that decides how a run can end."""
    tasks = {
        task_id: (
            *({*task.upstream}, {*task.optional}, task.rule, task.role, task.fails_run, task.expansion),
            subject.about(task_id).self_skip,
            [_effect(subject, task_id, each) for each in subject.choices(task_id)]
            if task_id in subject.deciders
            else None,
            getattr(subject.deciders.get(task_id), "all_descendants", None),
        )
        for task_id, task in subject.tasks.items()
    }
    return tasks, subject.graph.expansions, subject.graph.fail_fast


def _effect(subject: Subject, decider: str, choice: Choice) -> object:
    return choice if isinstance(choice, bool) else subject.targets(decider, choice).tasks
