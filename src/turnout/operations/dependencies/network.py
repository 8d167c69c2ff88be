"""DAGs and assets as one graph. A node's key is that of an asset in the store, or `dag:` and a DAG's id."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from turnout.core import assets
from turnout.core.graph import Graph, is_template
from turnout.operations.access.per_view import PerView
from turnout.operations.assets.catalog import Catalog, KnownAsset
from turnout.store import asset_searches
from turnout.store.asset_searches import StoredEvent
from turnout.store.assets import ALIAS, NAME, URI, key_of
from turnout.store.db.database import Database
from turnout.store.dependencies import graphs

DAG = "dag:"

Kind = Literal["updates", "schedules", "is read by", "triggers", "is awaited by", "stands for"]


class Edge(NamedTuple):
    """It reads as a sentence: the source, the kind, the target."""

    source: str
    kind: Kind
    target: str
    # The task that makes it, which is of the source for "updates" and "triggers", and else of the target.
    task_id: str | None = None


class Node(NamedTuple):
    key: str
    name: str
    kind: Literal["DAG", "asset", "alias"]
    asset: KnownAsset | None = None
    is_paused: bool = False
    # False for a DAG or an asset that others name, and that no file defines.
    is_defined: bool = True


class _OfDag(NamedTuple):
    dag_id: str
    edges: tuple[Edge, ...]


class Network:
    """It holds every asset, and the DAGs that have an edge. Requests share one, so it must not be changed."""

    def __init__(
        self, known: Sequence[KnownAsset], of_dags: Mapping[str, _OfDag], is_paused: Mapping[str, bool]
    ) -> None:
        """The two mappings are by the digests of the DAGs' versions."""
        self.of_dags = of_dags
        self.assets = {each.id: each for each in known}
        self.nodes = {key_of(each.spec): Node(key_of(each.spec), each.spec.name, "asset", each) for each in known}
        self.into: dict[str, list[Edge]] = defaultdict(list)
        self.out_of: dict[str, list[Edge]] = defaultdict(list)
        self._is_paused = {each.dag_id: is_paused[digest] for digest, each in of_dags.items()}
        named: dict[str, list[str]] = defaultdict(list)
        for each in known:
            named[NAME + each.spec.name].append(key_of(each.spec))
            for alias in each.last_event.record.event.aliases if each.last_event else ():
                self._add(Edge(ALIAS + alias, "stands for", key_of(each.spec)))
        for edge in (edge for each in sorted(of_dags.values()) for edge in each.edges):
            for source, target in product(*(named.get(end, [end]) for end in (edge.source, edge.target))):
                self._add(Edge(source, edge.kind, target, edge.task_id))

    @cached_property
    def by_name(self) -> list[Node]:
        return sorted(self.nodes.values(), key=lambda node: (node.name.casefold(), node.key))

    @cached_property
    def busiest(self) -> Node:
        return max(self.by_name, key=lambda node: len(self.edges_at(node.key)))

    def edges_at(self, key: str) -> list[Edge]:
        return list(dict.fromkeys([*self.into[key], *self.out_of[key]]))

    def node(self, key: str) -> Node:
        if key.startswith(DAG):
            dag_id = key.removeprefix(DAG)
            return Node(key, dag_id, "DAG", None, self._is_paused.get(dag_id, False), dag_id in self._is_paused)
        is_alias = key.startswith(ALIAS)
        undeclared = Node(key, key.partition(":")[2], "alias" if is_alias else "asset", is_defined=is_alias)
        return self.nodes.get(key, undeclared)

    def around(self, key: str, *, steps: int, most: int, most_each: int) -> list[str]:
        """The node, and the nearest that are upstream or downstream of it. Then what else the latter wait for."""
        found = {key: None}

        def take(edges: list[Edge], end: Literal["source", "target"]) -> list[str]:
            new = [each for each in dict.fromkeys(getattr(edge, end) for edge in edges) if each not in found]
            new = new[: min(most_each, most - len(found))]
            found.update(dict.fromkeys(new))
            return new

        above, below, followers = [key], [key], []
        for _ in range(steps):
            above = [new for each in above for new in take(self.into[each], "source")]
            below = [new for each in below for new in take(self.out_of[each], "target")]
            followers += below
        for each in followers:
            take(self.into[each], "source")
        return list(found)

    def producers(self, key: str) -> list[Edge]:
        """The tasks that update an asset, also through the aliases that it was last updated through."""
        through = [each.source for each in self.into[key] if each.kind == "stands for"]
        return [edge for each in (key, *through) for edge in self.into[each] if edge.kind == "updates"]

    def consumers(self, key: str) -> list[Edge]:
        through = [each.source for each in self.into[key] if each.kind == "stands for"]
        return [edge for each in (key, *through) for edge in self.out_of[each] if edge.kind != "stands for"]

    def _add(self, edge: Edge) -> None:
        self.out_of[edge.source].append(edge)
        self.into[edge.target].append(edge)
        for key in (edge.source, edge.target):
            if key not in self.nodes:
                self.nodes[key] = self.node(key)


# The last network, and what it follows from. With 1,000 DAGs, building one takes most of the time that a page has.
_last = PerView[tuple[object, Network]]()


def current(db: Database) -> tuple[Network, dict[str, StoredEvent]]:
    """Also returns the last event of each asset by its URI, since those within the network may be old."""

    def is_shown(edge: Edge) -> bool:
        return all(db.shows(end.removeprefix(DAG)) for end in (edge.source, edge.target) if end.startswith(DAG))

    is_paused, last_events, last = graphs.current(db), asset_searches.last_events(db, URI), _last.get(db)
    basis = is_paused, {(each.record.event.asset, each.record.event.aliases) for each in last_events.values()}
    if not last or last[0] != basis:
        of_dags = {digest: each for digest, each in last[1].of_dags.items() if digest in is_paused} if last else {}
        for digest, graph in graphs.by_digest(db, is_paused.keys() - of_dags.keys()):
            of_dags[digest] = _OfDag(graph.dag_id, tuple(dict.fromkeys(filter(is_shown, _edges(graph)))))
        _last.put(db, last := (basis, Network(Catalog(db).assets, of_dags, is_paused)))
    return last[1], last_events


def _edges(graph: Graph) -> Iterator[Edge]:
    own = DAG + graph.dag_id
    for target in assets.targets(graph.asset_condition) if graph.asset_condition else ():
        yield Edge(key_of(target), "schedules", own)
    for task in graph.tasks:
        yield from (Edge(key_of(each), "is read by", own, task.task_id) for each in task.inlets)
        yield from (Edge(own, "updates", key_of(each), task.task_id) for each in task.outlets)
        if triggered := _fixed(task.triggers or task.subdag):
            yield Edge(own, "triggers", DAG + triggered, task.task_id)
        if awaited := _fixed(task.senses):
            yield Edge(DAG + awaited, "is awaited by", own, task.task_id)


def _fixed(dag_id: str | None) -> str | None:
    """A template names its DAG only in a run."""
    return None if dag_id and is_template(dag_id) else dag_id
