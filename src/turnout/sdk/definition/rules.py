"""at_least() and optional(), which Airflow does not have."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from turnout.core import lengths
from turnout.core.graph import Graph, Role, TaskSpec
from turnout.core.rules import RULES, TriggerRule
from turnout.sdk.definition.dependencies import DependencyMixin, EdgeModifier, Nodes
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.exceptions import XComNotFound
from turnout.sdk.templates.template_fields import Resolvable

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.runtime.context import Context

_MOST = 999_999_999


def at_least(n: int) -> TriggerRule:
    """A trigger rule: the task runs as soon as `n` upstream tasks have succeeded. Each index of a mapped one counts."""
    if isinstance(n, bool) or not isinstance(n, int):
        raise TypeError(f"at_least() takes a whole number, as in at_least(2), not {n!r}.")
    if n < 1:
        raise ValueError(f'at_least({n}) needs no success. Give 1 or more, or use trigger_rule="all_done".')
    if n > _MOST:
        raise ValueError(f"at_least({n}) needs more upstream tasks than there can be.")
    return TriggerRule(f"at_least({n})")


def optional(upstream: Nodes) -> "OptionalUpstream":
    """In `[a, optional(b)] >> join`, join waits for b, whose outcome does not count. It may be an argument too."""
    return OptionalUpstream(upstream)


class OptionalUpstream(DependencyMixin, Resolvable):
    """Tasks, groups or outputs whose outgoing edges are optional."""

    def __init__(self, upstream: Nodes) -> None:
        self._given = upstream
        self._nodes: list[Any] = list(upstream) if isinstance(upstream, list | tuple) else [upstream]
        for node in self._nodes:
            if isinstance(node, EdgeModifier) or not isinstance(node, DependencyMixin):
                hint = " Call it to make a task." if callable(node) else ""
                raise TypeError(f"optional() takes a task, a task group or a list of them, not {node!r}.{hint}")

    def __repr__(self) -> str:
        return f"optional({self._given!r})"

    @property
    def roots(self) -> NoReturn:
        raise TypeError(
            "optional() belongs on the upstream side, as in [a, optional(b)] >> join. "
            "To put a task before b, write that on a line of its own: first >> b."
        )

    def _exits(self) -> "Sequence[BaseOperator]":
        return [task for node in self._nodes for task in node._exits()]

    @property
    def leaves(self) -> "Sequence[BaseOperator]":
        return self._exits()

    def _precede(self, node: DependencyMixin) -> None:
        optional_ids = {task.task_id for task in self._exits()}
        for child in node.roots:
            vars(child).setdefault("_optional_task_ids", set()).update(optional_ids)
        for each in self._nodes:
            each._precede(node)

    def references(self) -> "Iterator[BaseOperator]":
        if not all(isinstance(node, XComArg) for node in self._nodes):
            raise TypeError(f"As an argument, optional() takes the output of a task, not {self._given!r}. Use .output.")
        return iter(self._exits())

    def resolve(self, context: "Context") -> Any:
        values = [_value_or_none(node, context) for node in self._nodes if isinstance(node, XComArg)]
        return values[0] if isinstance(self._given, DependencyMixin) else values


def _value_or_none(output: XComArg, context: "Context") -> Any:
    try:
        return output.resolve(context)
    except XComNotFound:
        return None


def validate(graph: Graph, tasks: dict[str, TaskSpec], task: TaskSpec) -> None:
    """Raises ValueError if the task's at_least() can never be met, or if it cannot do without an optional task."""
    sources = set(lengths.sources(graph.expansions[task.expansion])) if task.expansion else set()
    for parent in map(tasks.__getitem__, task.optional):
        if parent.role is Role.SETUP:
            raise ValueError(f"{parent.task_id} is a setup, so it cannot be optional for {task.task_id}.")
        if parent.task_id in sources and not parent.expansion:
            raise ValueError(f"{task.task_id} is mapped over the output of {parent.task_id}, which cannot be optional.")
    if least := RULES[task.rule].least:
        most = sum(_most_instances(graph, tasks[parent], task) for parent in task.required)
        if most < least:
            raise ValueError(
                f"{task.task_id} has the rule {task.rule}, but only {most:,} upstream "
                f"{'task counts' if most == 1 else 'tasks count'} for it, so it could never run."
                + " An optional task does not count."
                * bool(task.optional)
            )


def _most_instances(graph: Graph, parent: TaskSpec, child: TaskSpec) -> int:
    if parent.expansion in (None, child.expansion):
        return 1
    return lengths.evaluate(graph.expansions[parent.expansion or ""], lambda _: _MOST)
