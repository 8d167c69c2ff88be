"""Working out which task instances a user's selection means: in one run, and in the DAGs that depend on it."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from turnout.control.run_request import parse_date
from turnout.control.submit import subdag_runs
from turnout.core.access.permissions import Permission
from turnout.core.errors import Forbidden, UserError, did_you_mean
from turnout.core.events import Clear, Resume, TaskInstanceRecord
from turnout.core.graph import Dependent
from turnout.core.machine.clear_and_mark import is_cut_off
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, UNMAPPED, TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.operations.actor import Actor
from turnout.operations.runs.version_choice import VersionChoice
from turnout.operations.task_test import templates
from turnout.runner.ipc.protocol import TaskTest
from turnout.store import runs, searches, versions
from turnout.store.db.database import Database
from turnout.store.searches import Condition


class Selection(NamedTuple):
    """The tasks that a user chose. No `keys` means every task, and a key with no index means all indexes."""

    keys: Collection[TaskKey] | None = None
    upstream: bool = False
    downstream: bool = False
    states: Collection[TaskState] | None = None
    # Whether a clearing goes on into subdags, and from a subdag into its parent.
    subdags: bool = True
    parents: bool = True
    # Whether it goes on to the tasks that an ExternalTaskMarker names.
    markers: bool = True
    # In place of `keys`, if the user chose other tasks in each run. It is by the run's id.
    keys_by_run: Mapping[int, Collection[TaskKey]] | None = None


class Target(NamedTuple):
    """The task instances that a selection means in one run."""

    run: RunRecord
    keys: tuple[TaskKey, ...]


_Select = Callable[[RunRecord, Selection], Target]


def wanted_states(
    only_failed: bool, only_running: bool = False, named: Iterable[str] = (), *, only_skipped: bool = False
) -> set[TaskState] | None:
    states = {*map(TaskState, named), *(FAILURES if only_failed else ()), *[TaskState.RUNNING] * only_running}
    return states.union([TaskState.SKIPPED] * only_skipped) or None


def matching(pattern: str, names: Iterable[str], what: str) -> list[str]:
    """Airflow 3 takes the pattern as part of a name and Airflow 2 as a regular expression, so both are accepted."""
    names = list(names)
    try:
        regex = re.compile(pattern)
    except re.error:
        regex = re.compile(re.escape(pattern))
    if found := [name for name in names if pattern in name or regex.search(name)]:
        return found
    raise UserError(f"No {what} matches {pattern!r}.{did_you_mean(pattern, names)}")


def ever_in_dags_of(db: Database, of_runs: Iterable[RunRecord]) -> list[str]:
    """The ids of the tasks in any version of these runs' DAGs, up to their files as they are now."""
    choice = VersionChoice(db)
    latest = {run.dag_id: choice.latest_id(run) for run in of_runs}
    return versions.task_ids(db, latest.keys())


def runs_between(
    db: Database, dag_id: str, since: float | None, until: float | None, selection: Selection
) -> list[RunRecord]:
    """Finds only runs with a task in one of the chosen states, so that clearing failures does not read every run."""
    dates = [] if since is None else [Condition("logical_date", "gte", since)]
    dates += [] if until is None else [Condition("logical_date", "lte", until)]
    # A run that has not begun has no rows for its pending tasks.
    states = set(selection.states) if selection.states and TaskState.PENDING not in selection.states else set()
    is_exact = selection.keys is not None and not (selection.upstream or selection.downstream)
    task_ids = {key.task_id for key in selection.keys or ()} if is_exact else None
    return searches.runs_with_tasks(db, dag_id, dates, states, task_ids)


def in_run(db: Database, run: RunRecord, selection: Selection, resume: Resume | None = None) -> Target:
    """If the run is to resume with another version, what is upstream or downstream in either one counts."""
    if selection.keys_by_run is not None:
        selection = selection._replace(keys=selection.keys_by_run.get(run.id, ()))
    instances = [each for each in runs.tasks_of(db, run) if each.state is not TaskState.REMOVED]
    topologies = []
    if resume and resume.version_id != run.version_id:
        topologies.append(Topology(versions.load(db, resume.version_id).graph))
        had = {each.task_id for each in instances}
        instances += [TaskInstanceRecord(task_id=task_id) for task_id in topologies[0].tasks if task_id not in had]
    if selection.keys is not None:
        topologies.append(Topology(versions.load(db, run.version_id).graph))
        keys = {key for topology in topologies for key in _widened(topology, selection.keys, selection)}
        instances = [each for each in instances if each.key in keys or TaskKey(each.task_id) in keys]
    return Target(run, tuple(each.key for each in instances if _is_in(each, selection.states)))


def _is_in(instance: TaskInstanceRecord, states: Collection[TaskState] | None) -> bool:
    """A task that a stop of its run interrupted counts among the failures, even though it was skipped."""
    if states is None or instance.state in states:
        return True
    return is_cut_off(instance) and instance.started_at is not None and FAILURES.issubset(states)


def _widened(topology: Topology, named: Collection[TaskKey], selection: Selection) -> set[TaskKey]:
    specs = topology.tasks
    keys = {key for key in named if key.task_id in specs}
    # Within a mapped task group, an index is related only to the same index of the other tasks.
    starts: dict[tuple[str | None, int], list[str]] = {}
    for key in keys:
        expansion = None if key.map_index == UNMAPPED else specs[key.task_id].expansion
        starts.setdefault((expansion, key.map_index), []).append(key.task_id)
    for (expansion, index), ids in starts.items():
        above = topology.ancestors(ids) if selection.upstream else ()
        below = topology.descendants(ids) if selection.downstream else ()
        keys |= {TaskKey(each, index if specs[each].expansion == expansion else UNMAPPED) for each in (*above, *below)}
    return keys


def clearings(
    actor: Actor, db: Database, of_runs: Iterable[RunRecord], selection: Selection, choice: VersionChoice
) -> list[tuple[RunRecord, Clear]]:
    """Returns a request for each run that the clearing reaches. Subdags come first, or their parents would not wait."""

    def select(run: RunRecord, tasks: Selection) -> Target:
        target = in_run(db, run, tasks._replace(states=selection.states), choice.resume(run))
        if target.keys and not actor.can(Permission.EDIT, run.dag_id):
            which = run.dag_id if actor.can(Permission.READ, run.dag_id) else "another DAG"
            raise Forbidden(f"The clearing reaches {which}, which you may not change. So nothing is cleared.")
        return target

    targets = [select(run, selection) for run in of_runs]
    named = {target.run.id for target in targets if target.keys}
    for target in targets if selection.parents else ():
        if target.keys and (above := _in_parent(db, target.run, select)):
            named.add(above.run.id)
            targets.append(above)
    found = _with_dependents(
        db, targets, select, lambda child: selection.subdags and child.id not in named, selection.markers
    )
    awaited = {child.id for run, keys in found for child in subdag_runs(db, run, keys)}
    found.sort(key=lambda target: -target.run.dag_id.count(".") if target.run.id in awaited else 0)
    clear = partial(Clear, user=actor.name, with_subdags=False)
    return [(run, clear(keys, awaits_parent=run.id in awaited, resume=choice.resume(run))) for run, keys in found]


def _in_parent(db: Database, run: RunRecord, select: _Select) -> Target | None:
    """Selects the parent DAG's task that runs this subdag, and everything downstream of it."""
    parent_id = versions.load(db, run.version_id).graph.parent
    if not parent_id or not (parent := runs.get(db, parent_id, run.run_id)):
        return None
    tasks = versions.load(db, parent.version_id).graph.tasks
    keys = [TaskKey(task.task_id) for task in tasks if task.subdag == run.dag_id]
    return select(parent, Selection(keys, downstream=True))


def _with_dependents(
    db: Database, targets: Iterable[Target], select: _Select, enters: Callable[[RunRecord], bool], follows_markers: bool
) -> list[Target]:
    """Adds the tasks of subdags, and each task that an ExternalTaskMarker names with everything downstream of it."""
    found: dict[int, Target] = {}
    frontier: deque[tuple[Target, int | None]] = deque((target, None) for target in targets)
    while frontier:
        (run, keys), depth_left = frontier.popleft()
        known = found.get(run.id, Target(run, ())).keys
        if not (new := set(keys) - set(known)):
            continue
        found[run.id] = Target(run, (*known, *sorted(new)))
        children = filter(enters, subdag_runs(db, run, new))
        frontier += [(select(child, Selection()), depth_left) for child in children]
        for task in versions.load(db, run.version_id).graph.tasks if follows_markers else ():
            if not task.dependent or TaskKey(task.task_id) not in new:
                continue
            if depth_left == 0:
                raise UserError(
                    f"Clearing goes on past {task.task_id} of {run.dag_id}. Raise the first recursion_depth."
                )
            dag_id, task_id, date = _resolved(db, run, task.task_id, task.dependent)
            below = Selection([TaskKey(task_id)], downstream=True)
            depth = (depth_left or task.dependent.depth) - 1
            frontier += [(select(other, below), depth) for other in runs.find(db, dag_id, at=date)]
    return list(found.values())


def _resolved(db: Database, run: RunRecord, marker: str, dependent: Dependent) -> tuple[str, str, float]:
    dag_id, task_id, date = dependent.dag_id, dependent.task_id, dependent.logical_date
    if "{" in f"{dag_id}{task_id}{date}":
        _, graph, file = versions.load(db, run.version_id)
        test = TaskTest(graph=graph, file=file, run=run, instance=TaskInstanceRecord(task_id=marker))
        fields = templates.rendered_fields(test)
        dag_id, task_id = str(fields["external_dag_id"]), str(fields["external_task_id"])
        date = date and str(fields["logical_date"])
    return dag_id, task_id, parse_date(date).timestamp() if date else run.logical_date
