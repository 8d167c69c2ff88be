"""`>>`, `<<`, labels on edges, and the helpers that join many tasks at once."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from turnout.core.backports import Self

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator

Nodes: TypeAlias = "DependencyMixin | Sequence[DependencyMixin]"
N = TypeVar("N", bound=Nodes)


class DependencyMixin:
    """Anything that can be an operand of `>>`. Incoming edges go to its roots, and outgoing ones leave its leaves."""

    @property
    def roots(self) -> "Sequence[BaseOperator]":
        raise NotImplementedError

    @property
    def leaves(self) -> "Sequence[BaseOperator]":
        return self.roots

    def set_downstream(self, task_or_task_list: Nodes, edge_modifier: "EdgeModifier | None" = None) -> None:
        connect(self, task_or_task_list, edge_modifier.label if edge_modifier else None)

    def set_upstream(self, task_or_task_list: Nodes, edge_modifier: "EdgeModifier | None" = None) -> None:
        connect(task_or_task_list, self, edge_modifier.label if edge_modifier else None)

    def __rshift__(self, other: N) -> N:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: N) -> N:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Nodes) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Nodes) -> Self:
        self.set_downstream(other)
        return self

    def _exits(self) -> "Sequence[BaseOperator]":
        return self.leaves

    def _precede(self, node: "DependencyMixin") -> None:
        """Tells a task group or optional() which node follows it. A task has its own edges."""

    def _follow(self, parents: "Sequence[BaseOperator]", label: str | None) -> None:
        for child in self.roots:
            for parent in parents:
                child._add_upstream(parent, label)


class EdgeModifier(DependencyMixin):
    """Stands between tasks, and labels the edges that pass through it."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._above: list[DependencyMixin] = []
        self._below: list[DependencyMixin] = []

    @property
    def roots(self) -> "Sequence[BaseOperator]":
        return [task for node in self._below for task in node.roots]

    @property
    def leaves(self) -> "Sequence[BaseOperator]":
        return [task for node in self._above for task in node.leaves]


def Label(label: str) -> EdgeModifier:
    return EdgeModifier(label)


def connect(upstream: Nodes, downstream: Nodes, label: str | None = None) -> None:
    below = _flat(downstream)
    for above in _flat(upstream):
        if isinstance(above, EdgeModifier):
            above._below += below
            connect(above._above, below, above.label)
            continue
        parents = above._exits()
        for node in below:
            if isinstance(node, EdgeModifier):
                node._above.append(above)
                connect(above, node._below, node.label)
            else:
                node._follow(parents, label)
                above._precede(node)


def _flat(nodes: object) -> list[DependencyMixin]:
    if isinstance(nodes, DependencyMixin):
        return [nodes]
    if isinstance(nodes, Iterable) and not isinstance(nodes, str):
        return [node for item in nodes for node in _flat(item)]
    hint = f" Call it to make a task: {nodes.__name__}()." if callable(nodes) and hasattr(nodes, "__name__") else ""
    raise TypeError(f"Only tasks, task groups and labels can be joined with >> or <<, not {nodes!r}.{hint}")


def chain(*tasks: Nodes) -> None:
    """Makes each element upstream of the next. Two lists in a row are joined pair by pair."""
    for above, below in pairwise(tasks):
        if isinstance(above, DependencyMixin) or isinstance(below, DependencyMixin):
            connect(above, below)
        elif len(above) != len(below):
            raise ValueError(
                f"chain joins neighbouring lists pair by pair, but one has {len(above)} items and the next "
                f"{len(below)}. To join each to each, use chain_linear."
            )
        else:
            for pair in zip(above, below, strict=True):
                connect(*pair)


def chain_linear(*elements: Nodes) -> None:
    """Joins everything in each element to everything in the next."""
    for above, below in pairwise(elements):
        connect(above, below)


def cross_downstream(from_tasks: Nodes, to_tasks: Nodes) -> None:
    connect(from_tasks, to_tasks)
