"""What a user's roles allow on each DAG."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from turnout.core.access.permissions import DAG, DAG_RUN, DAG_RUNS, DAGS, SOURCE, TAG, Grant, Permission

_ON_RUNS = (Permission.CREATE_RUNS, Permission.DELETE_RUNS)


class Labels(NamedTuple):
    """The part of a graph that decides who may use its DAG."""

    tags: tuple[str, ...]
    parent: str | None
    access_control: dict[str, tuple[Permission, ...]] | None


class Rights(NamedTuple):
    everywhere: frozenset[Permission] = frozenset()
    by_dag: Mapping[str, Collection[Permission]] = {}
    # The sources that the user sees whole, with their files that define no DAG.
    sources: frozenset[str] = frozenset()

    def lacking(self, permission: Permission, dag_id: str | None) -> list[Permission]:
        """What is needed for the permission, and not held on the DAG or, without one, on every DAG."""
        needed = [Permission.READ, *[Permission.EDIT] * (permission in _ON_RUNS), permission]
        held = self.by_dag.get(dag_id, ()) if dag_id else ()
        return [each for each in dict.fromkeys(needed) if each not in self.everywhere and each not in held]

    def allow(self, permission: Permission, dag_id: str | None) -> bool:
        return not self.lacking(permission, dag_id)


def of_roles(roles: Collection[str], grants: Iterable[Grant], dags: Mapping[str, tuple[str, Labels]]) -> Rights:
    """`grants` are those of all the roles, and `dags` has the source and the labels of each DAG."""
    granted: dict[tuple[str, str], set[Permission]] = defaultdict(set)
    for grant in grants:
        kind, name = grant.target
        granted[{DAG_RUN: DAG, DAG_RUNS: DAGS}.get(kind, kind), name] |= _with_implied([grant.permission])
    patterns = [name for kind, name in granted if kind == DAG and "*" in name]

    def on(dag_id: str) -> set[Permission]:
        source, labels = dags[dag_id]
        if (parent := labels.parent) and parent in dags and dag_id.startswith(f"{parent}."):
            return on(parent)
        targets = [(SOURCE, source), *((TAG, tag) for tag in labels.tags)]
        targets += [(DAG, pattern) for pattern in patterns if fnmatchcase(dag_id, pattern)]
        if labels.access_control is None:
            targets.append((DAG, dag_id))
        own = (each for role, given in (labels.access_control or {}).items() if role in roles for each in given)
        return _with_implied(own).union(*(granted.get(each, ()) for each in targets))

    sources = (name for (kind, name), given in granted.items() if kind == SOURCE and Permission.READ in given)
    by_dag = {dag_id: held for dag_id in dags if (held := on(dag_id))}
    return Rights(frozenset(granted.get((DAGS, ""), ())), by_dag, frozenset(sources))


def _with_implied(given: Iterable[Permission | None]) -> set[Permission]:
    held = set(filter(None, given))
    return held | {Permission.READ} if Permission.EDIT in held else held
