"""All that differs between two versions of one DAG."""

from turnout.analysis.diff import definitions, outcomes
from turnout.analysis.diff.change import Difference
from turnout.analysis.subject import Subject


def compare(old: Subject, new: Subject) -> Difference:
    # Most DAGs of a project are untouched by a change, and need no solver.
    changed = definitions.changed_tasks(old, new)
    of_runs = outcomes.compare(old, new, changed) if changed else Difference()
    changes = (*definitions.of_tasks(old, new), *of_runs.changes, *definitions.of_settings(old.graph, new.graph))
    unread = dict.fromkeys([*new.unread, *old.unread]) if changed or old.unread != new.unread else ()
    return Difference(changes, (*of_runs.not_analysed, *unread))
