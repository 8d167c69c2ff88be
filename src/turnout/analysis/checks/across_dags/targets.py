"""unknown-target and no-producer: a DAG, task, pool or role that does not exist, and an asset nothing updates."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from turnout.analysis.checks.across_dags.project import Project, asset_name, awaited_assets, pool_users
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.checks.names import certainty
from turnout.analysis.checks.spelling import correction, mistyped
from turnout.analysis.subject import Subject
from turnout.core.access.permissions import Permission, UserRole
from turnout.core.assets import Alias
from turnout.core.graph import TaskSpec, is_template


class _Link(NamedTuple):
    verb: Literal["triggers", "waits for", "marks"]
    dag_id: str
    task_ids: tuple[str, ...] = ()
    group: str | None = None


def unknown_dags(subject: Subject, project: Project) -> Iterator[Finding]:
    for dag_id, users in _absent_dags(subject, project).items():
        (first, link), *others = users
        task_ids = tuple(task_id for task_id, _ in others)
        is_typo = _is_typo(subject, project, dag_id)
        if not (is_typo or project.is_whole):
            continue
        # A name that is like none here may be that of a DAG which is deployed from another repository.
        severity = certainty(subject, first, *task_ids) if is_typo and project.is_whole else Severity.WARNING
        message = f"{first} {link.verb} the DAG {dag_id!r}, which is not among the DAGs that were checked."
        fix = correction(dag_id, project.dag_ids.keys() - {subject.graph.dag_id}, "add that DAG")
        where = subject.tasks[first].defined_at
        yield Finding(Code.UNKNOWN_TARGET, severity, first, message, where, fix=fix, takes_along=task_ids)


def unloaded_dags(subject: Subject, project: Project) -> list[str]:
    """The DAGs that tasks name, and that may be in files which were not loaded."""
    absent = () if project.is_whole else _absent_dags(subject, project)
    return [dag_id for dag_id in absent if not _is_typo(subject, project, dag_id)]


def _is_typo(subject: Subject, project: Project, dag_id: str) -> bool:
    others = project.dag_ids.keys() - {subject.graph.dag_id}
    return bool(mistyped(dag_id, others)) and not project.is_in_other_files(dag_id)


def _absent_dags(subject: Subject, project: Project) -> dict[str, list[tuple[str, _Link]]]:
    users = defaultdict(list)
    for task in subject.graph.tasks:
        if (link := _link(subject, task)) and link.dag_id not in project.dag_ids:
            users[link.dag_id].append((task.task_id, link))
    return users


def _link(subject: Subject, task: TaskSpec) -> _Link | None:
    if task.dependent:
        link = _Link("marks", task.dependent.dag_id, (task.dependent.task_id,))
    elif not subject.about(task.task_id).links_here:
        return None
    elif task.senses:
        link = _Link("waits for", task.senses, *((task.awaits.task_ids, task.awaits.group) if task.awaits else ()))
    elif task.triggers:
        link = _Link("triggers", task.triggers)
    else:
        return None
    return None if is_template(link.dag_id) else link


def unknown_tasks(subject: Subject, project: Project) -> Iterator[Finding]:
    for task in subject.graph.tasks:
        if not (link := _link(subject, task)) or not (other := project.by_id.get(link.dag_id)):
            continue
        kind, names = ("task group", [link.group]) if link.group else ("task", list(link.task_ids))
        known = {each.group_id for each in other.groups} if link.group else project.task_ids[link.dag_id]
        for name in names:
            if name not in known and not is_template(name):
                yield Finding(
                    Code.UNKNOWN_TARGET,
                    # A marker only matters when someone clears it.
                    Severity.WARNING if task.dependent else certainty(subject, task.task_id),
                    task.task_id,
                    f"{task.task_id} {link.verb} the {kind} {name!r} of {link.dag_id}, which has no such {kind}.",
                    task.defined_at,
                    fix=correction(name, known, f"name a {kind} of {link.dag_id}"),
                )


def unknown_pools(subject: Subject, project: Project) -> Iterator[Finding]:
    """Pools are made in each installation, and not in DAG files, so a missing one is never an error."""
    for pool, (first, *others) in pool_users(subject.graph).items():
        if project.pools is not None and pool not in project.pools:
            severity, what = Severity.WARNING, "There is no such pool, so"
        elif project.pools is None and project.first_users.get(pool) == subject.graph.dag_id:
            severity, what = Severity.NOTE, "Nothing is deployed here to show whether it exists. Unless it does,"
        else:
            continue
        yield Finding(
            Code.UNKNOWN_TARGET,
            severity,
            first,
            f"{first} needs the pool {pool!r}. {what} a scheduler does not start the task.",
            subject.tasks[first].defined_at,
            fix=correction(pool, project.pools or (), f"make it with `turnout pools set {shlex.quote(pool)} 1`"),
            takes_along=tuple(others),
        )


def unknown_roles(subject: Subject, project: Project) -> Iterator[Finding]:
    """Like pools, roles are made in each installation."""
    where = subject.graph.defined_at
    for role, given in (subject.graph.access_control or {}).items():
        if role == UserRole.VIEWER and set(given) - {Permission.READ}:
            message = "access_control gives Viewer more than can_read, but a built-in role is the same for every DAG."
            yield Finding(Code.IGNORED_ARGUMENT, Severity.WARNING, None, message, where, fix="name a role of your own")
        elif project.roles is not None and role not in {*UserRole, *project.roles}:
            message = f"access_control names the role {role!r}. There is no such role, so it lets nobody in."
            fix = correction(role, project.roles, f"make it with `turnout roles create {shlex.quote(role)}`")
            yield Finding(Code.UNKNOWN_TARGET, Severity.WARNING, None, message, where, fix=fix)


def unproduced_assets(subject: Subject, project: Project) -> Iterator[Finding]:
    """An update may also come through the REST API, so this is never an error."""
    for target in awaited_assets(subject.graph):
        if project.producers(target) or project.is_updated_from_outside(target):
            continue
        name, kind = asset_name(target), "alias" if isinstance(target, Alias) else "asset"
        known = {asset_name(each) for each in project.outlets if isinstance(each, Alias) == (kind == "alias")}
        is_sure = project.is_whole and (kind == "alias" or not project.has_aliases)
        if is_sure or (mistyped(name, known) and not project.is_in_other_files(name)):
            yield Finding(
                Code.NO_PRODUCER,
                Severity.WARNING,
                None,
                f"The DAG is scheduled on the {kind} {name!r}, which no task that was checked has among its outlets.",
                subject.graph.defined_at,
                fix=correction(name, known, "add it to the outlets of the task that updates it"),
            )
