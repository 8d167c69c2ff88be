"""DAGs and assets as one graph. A node's key is that of an asset in the store, or `dag:` and a DAG's id."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from turnout.core import assets
from turnout.core.graph import Graph
from turnout.operations.assets.catalog import Catalog, KnownAsset
from turnout.store.assets import ALIAS, NAME, key_of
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


# By the digest of each current version. Without it, every request would decode every graph.
_known: dict[str, _OfDag] = {}


class Network:
    """It holds every asset, and the DAGs that have an edge."""

    def __init__(self, db: Database, catalog: Catalog) -> None:
        self.nodes = {
            key_of(each.spec): Node(key_of(each.spec), each.spec.name, "asset", each) for each in catalog.assets
        }
        self.into: dict[str, list[Edge]] = defaultdict(list)
        self.out_of: dict[str, list[Edge]] = defaultdict(list)
        named: dict[str, list[str]] = defaultdict(list)
        for each in catalog.assets:
            named[NAME + each.spec.name].append(key_of(each.spec))
        of_dags = _current(db)
        self._is_paused = {each.dag_id: is_paused for each, is_paused in of_dags}
        for edge in (edge for each, _ in of_dags for edge in each.edges):
            for source in named.get(edge.source, [edge.source]):
                for target in named.get(edge.target, [edge.target]):
                    self._add(Edge(source, edge.kind, target, edge.task_id))
        for each in catalog.assets:
            for alias in each.last_event.record.event.aliases if each.last_event else ():
                self._add(Edge(ALIAS + alias, "stands for", key_of(each.spec)))

    def node(self, key: str) -> Node:
        if key.startswith(DAG):
            dag_id = key.removeprefix(DAG)
            return Node(key, dag_id, "DAG", None, self._is_paused.get(dag_id, False), dag_id in self._is_paused)
        is_alias = key.startswith(ALIAS)
        undeclared = Node(key, key.partition(":")[2], "alias" if is_alias else "asset", is_defined=is_alias)
        return self.nodes.get(key, undeclared)

    def around(self, key: str, most: int, most_each: int) -> list[str]:
        """The node, and the nearest that are upstream or downstream of it. Then what else the latter wait for."""
        found = {key: None}

        def take(edges: list[Edge], end: Literal["source", "target"]) -> list[str]:
            new = [each for each in dict.fromkeys(getattr(edge, end) for edge in edges) if each not in found]
            new = new[: min(most_each, most - len(found))]
            found.update(dict.fromkeys(new))
            return new

        above, below, followers = [key], [key], []
        while above or below:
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


def _current(db: Database) -> list[tuple[_OfDag, bool]]:
    global _known
    is_paused, known = graphs.current(db), _known
    known = {digest: known[digest] for digest in is_paused if digest in known}
    for digest, graph in graphs.by_digest(db, is_paused.keys() - known.keys()):
        known[digest] = _OfDag(graph.dag_id, tuple(dict.fromkeys(edges_of(graph))))
    _known = known
    return sorted(((each, is_paused[digest]) for digest, each in known.items()), key=lambda pair: pair[0].dag_id)


def edges_of(graph: Graph) -> Iterator[Edge]:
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
    return None if dag_id and "{" in dag_id else dag_id
