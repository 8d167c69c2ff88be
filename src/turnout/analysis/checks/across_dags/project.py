"""The DAGs around the one that is checked, and how sure it is that there are no others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from turnout.analysis.checks.across_dags.waits import Waits
from turnout.core import assets
from turnout.core.assets import Alias, AssetEvent, AssetSpec, ByName, ByUri, Target
from turnout.core.graph import DEFAULT_POOL, Graph, is_template
from turnout.core.timetables import Never


class Project:
    def __init__(
        self,
        graphs: Iterable[Graph],
        *,
        is_whole: bool = False,
        is_in_other_files: Callable[[str], bool] = lambda _: False,
        pools: Collection[str] | None = None,
        events: Collection[AssetEvent] = (),
        roles: Collection[str] | None = None,
    ) -> None:
        """It is not whole if files were left out, or did not load. `is_in_other_files` is whether those have a name.

        `pools` and the team's own `roles` are None if no database shows which exist. `events` has the last stored
        update of each asset.
        """
        self.graphs = list(graphs)
        self.is_whole = is_whole
        self.is_in_other_files = is_in_other_files
        self.pools, self.roles = pools, roles
        self.dag_ids = Counter(graph.dag_id for graph in self.graphs)
        # Of two DAGs with one id, there is no telling which a task means.
        self.by_id = {graph.dag_id: graph for graph in self.graphs if self.dag_ids[graph.dag_id] == 1}
        self._events = events

    @cached_property
    def waits(self) -> Waits:
        return Waits(self.by_id)

    @cached_property
    def task_ids(self) -> dict[str, set[str]]:
        return {dag_id: {task.task_id for task in graph.tasks} for dag_id, graph in self.by_id.items()}

    @cached_property
    def first_users(self) -> dict[str, str]:
        """The first DAG that uses each pool."""
        return {pool: graph.dag_id for graph in reversed(self.graphs) for pool in pool_users(graph)}

    @cached_property
    def triggered(self) -> set[str]:
        """The DAGs that some task triggers."""
        return {task.triggers for graph in self.graphs for task in graph.tasks if task.triggers}

    @cached_property
    def knows_all_triggers(self) -> bool:
        return self.is_whole and not any(map(is_template, self.triggered))

    @cached_property
    def outlets(self) -> dict[Target, list[tuple[str, str]]]:
        """The tasks that update each asset or alias, as (DAG, task), under each way to refer to it."""
        found = defaultdict(list)
        for graph in self.graphs:
            for task in graph.tasks:
                for reference in {each for outlet in task.outlets for each in self._references(outlet)}:
                    found[reference].append((graph.dag_id, task.task_id))
        return dict(found)

    def producing_tasks(self, target: Target) -> list[tuple[str, str]]:
        return self.outlets.get(_identity(target), [])

    def producers(self, target: Target) -> set[str]:
        return {dag_id for dag_id, _ in self.producing_tasks(target)}

    def is_updated_from_outside(self, target: Target) -> bool:
        """Whether it has a watcher, or has had an update, which may have come through the REST API or an alias."""
        return _identity(target) in self._watched_or_updated

    @cached_property
    def has_aliases(self) -> bool:
        """Whether some task picks the assets that it updates only when it runs."""
        return any(isinstance(each, Alias) for each in self.outlets)

    @cached_property
    def never_started(self) -> set[str]:
        """The DAGs that only assets start, and only assets that such DAGs update."""
        stuck = {
            dag_id: graph.asset_condition
            for dag_id, graph in self.by_id.items()
            if graph.asset_condition and graph.schedule == Never() and dag_id not in self.triggered
        }

        def can_be_updated(target: Target) -> bool:
            producers = self.producers(target)
            return not producers or not producers <= stuck.keys() or self.is_updated_from_outside(target)

        while freed := [dag_id for dag_id, condition in stuck.items() if assets.holds(condition, can_be_updated)]:
            for dag_id in freed:
                del stuck[dag_id]
        return set(stuck)

    @cached_property
    def _watched_or_updated(self) -> set[Target]:
        specs = [*(each for each in self._declared if each.watchers), *(event.asset for event in self._events)]
        return {reference for spec in specs for reference in self._references(spec)}

    @cached_property
    def _declared(self) -> set[AssetSpec]:
        awaited = [each for graph in self.graphs for each in awaited_assets(graph)]
        of_tasks = [each for graph in self.graphs for task in graph.tasks for each in (*task.inlets, *task.outlets)]
        return {each for each in awaited + of_tasks if isinstance(each, AssetSpec)}

    def _references(self, target: Target) -> set[Target]:
        if isinstance(target, AssetSpec):
            return {ByUri(target.uri), ByName(target.name)}
        meant = [each for each in self._declared if assets.concerns(AssetEvent(each), target)]
        return {target}.union(*map(self._references, meant))


def awaited_assets(graph: Graph) -> list[Target]:
    return list(dict.fromkeys(assets.targets(graph.asset_condition))) if graph.asset_condition else []


def pool_users(graph: Graph) -> dict[str, list[str]]:
    """The tasks that need each pool but the default one. A cluster policy may move a task to another."""
    users = defaultdict(list)
    for task in () if graph.has_mutation_hook else graph.tasks:
        if not task.noop and task.claim.pool != DEFAULT_POOL:
            users[task.claim.pool].append(task.task_id)
    return users


def asset_name(target: Target) -> str:
    """As a DAG file would have it: a URI with no path is stored with a slash."""
    return target.uri.removesuffix("/") if isinstance(target, AssetSpec | ByUri) else target.name


def _identity(target: Target) -> Target:
    return ByUri(target.uri) if isinstance(target, AssetSpec) else target
