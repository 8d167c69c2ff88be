"""Setups and teardowns, and the `with` block that puts work between them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from turnout.core.backports import Self
from turnout.core.rules import TriggerRule
from turnout.sdk.definition import scope
from turnout.sdk.definition.dependencies import DependencyMixin, Nodes, connect

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator


class SetupTeardownMixin(DependencyMixin):
    """Lets a task, or its output, be marked as a setup or a teardown and head a `with` block."""

    def as_setup(self) -> Self:
        for task in self.roots:
            task.is_setup = True
        return self

    def as_teardown(self, *, setups: "Nodes | None" = None, on_failure_fail_dagrun: bool | None = None) -> Self:
        for task in self.roots:
            task.is_teardown = True
            task.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in [setups] if isinstance(setups, DependencyMixin) else setups or ():
            for task in setup.roots:
                task.is_setup = True
            connect(setup, self)
        return self

    def __enter__(self) -> "SetupTeardownBlock":
        return SetupTeardownBlock(self.roots)

    def __exit__(self, *exception: object) -> None:
        scope.open_blocks.pop().close()


class ContextWrapper(list[DependencyMixin]):
    """Lets a list of setups or of teardowns head a `with` block."""

    def __enter__(self) -> "SetupTeardownBlock":
        return SetupTeardownBlock([task for node in self for task in node.roots])

    def __exit__(self, *exception: object) -> None:
        scope.open_blocks.pop().close()


context_wrapper = ContextWrapper


class SetupTeardownBlock:
    """An open `with` block. On closing, it puts the tasks made inside it between its setups and teardowns."""

    def __init__(self, heads: "Sequence[BaseOperator]") -> None:
        if all(task.is_teardown for task in heads):
            self.teardowns = list(heads)
            self.setups = _nearest(heads, lambda task: task.upstream_list, lambda task: task.is_setup)
        elif all(task.is_setup for task in heads):
            self.setups = list(heads)
            self.teardowns = _nearest(heads, lambda task: task.downstream_list, lambda task: task.is_teardown)
        else:
            raise RuntimeError("Only setups or only teardowns can head a `with` block. Use as_setup or as_teardown.")
        self._tasks: list[BaseOperator] = []
        scope.open_blocks.append(self)

    def add_task(self, task: DependencyMixin) -> None:
        self._tasks += task.roots

    def close(self) -> None:
        work = [task for task in self._tasks if not task.is_setup and not task.is_teardown]
        first = [task for task in work if not task.upstream_task_ids] or work[:1]
        last = [task for task in work if not task.downstream_task_ids] or work[-1:]
        connect(self.setups, first)
        connect(last, self.teardowns)
        if scope.open_blocks:
            outer = scope.open_blocks[-1]
            connect(outer.setups, self.setups)
            connect(self.teardowns, outer.teardowns)


def _nearest(
    starts: "Sequence[BaseOperator]",
    neighbours: "Callable[[BaseOperator], list[BaseOperator]]",
    wanted: "Callable[[BaseOperator], bool]",
) -> "list[BaseOperator]":
    layer, seen = list(starts), set(starts)
    while layer:
        layer = list(dict.fromkeys(other for task in layer for other in neighbours(task) if other not in seen))
        seen.update(layer)
        if found := list(filter(wanted, layer)):
            return found
    return []
