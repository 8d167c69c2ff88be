"""Task groups: a prefix for ids, shared defaults, and one handle for many tasks."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from turnout.core import topology
from turnout.core.backports import Self
from turnout.core.graph import GroupSpec
from turnout.sdk.definition import scope
from turnout.sdk.definition.dependencies import DependencyMixin
from turnout.sdk.definition.group_limits import group_retry, timeout_seconds
from turnout.sdk.definition.ids import validate_key
from turnout.sdk.definition.task_node import DAGNode
from turnout.sdk.exceptions import AirflowDagCycleException

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.definition.expand_input import ExpandInput


class TaskGroup(DAGNode):
    expand_input: "ExpandInput | None" = None

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: "TaskGroup | None" = None,
        dag: "DAG | None" = None,
        default_args: dict[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
        *,
        retries: int = 0,
        retry_delay: timedelta | float | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        """Airflow does not have the last three, which apply to the group as a unit and not to each of its tasks."""
        enclosing = parent_group or (scope.open_groups[-1] if scope.open_groups else None)
        dag = dag or (parent_group.dag if parent_group else scope.current_dag())
        dag = dag or (enclosing.dag if enclosing else None)
        if not dag:
            raise RuntimeError("A TaskGroup needs a DAG. Make it inside `with DAG(...)`, or pass dag=.")
        self.dag: DAG = dag
        self.dag_id = dag.dag_id
        self.prefix_group_id = prefix_group_id
        self.tooltip, self.ui_color, self.ui_fgcolor, self.doc_md = tooltip, ui_color, ui_fgcolor, doc_md
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.default_args = dict(default_args or {})
        self.parent_group = None if group_id is None else parent_group or scope.current_group(dag)
        self._upstream: dict[str, BaseOperator] = {}
        self.upstream_task_ids, self.downstream_task_ids = set(), set()
        self.upstream_group_ids: set[str | None] = set()
        self.downstream_group_ids: set[str | None] = set()
        if group_id is not None and self.parent_group is not None:
            validate_key(group_id, 200, what="group_id")
            if add_suffix_on_collision:
                group_id = dag.taken_ids.free_label(self.parent_group.child_id(""), group_id)
            group_display_name, group_id = group_display_name or group_id, self.parent_group.child_id(group_id)
            dag.taken_ids.take(group_id, scope.user_location())
            self.parent_group.children[group_id] = dag.task_group_dict[group_id] = self
            self.default_args = self.parent_group.default_args | self.default_args
        self.group_id = self.node_id = group_id
        self.label = self.group_display_name = group_display_name
        # These are private, since subclasses written for Airflow have attributes called `retries` and `timeout`.
        default_delay = self.default_args.get("retry_delay", dag.default_args.get("retry_delay")) if retries else None
        self.__limits = group_retry(retries, retry_delay, default_delay), timeout_seconds(timeout, "timeout")

    def _frozen(self, group_id: str) -> GroupSpec:
        return GroupSpec(group_id, self.parent_group.group_id if self.parent_group else None, *self.__limits)

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    @property
    def _group_id(self) -> str | None:
        """The OpenLineage provider reads this."""
        return self.group_id

    def __enter__(self) -> Self:
        scope.open_groups.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        scope.open_groups.pop()

    def __iter__(self) -> "Iterator[BaseOperator]":
        for child in self.children.values():
            yield from child if isinstance(child, TaskGroup) else [child]

    iter_tasks = __iter__

    def get_child_by_label(self, label: str) -> "BaseOperator | TaskGroup":
        return self.children[self.child_id(label)]

    __getitem__ = get_child_by_label

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def task_group(self) -> "TaskGroup | None":
        return self.parent_group

    @property
    def upstream_join_id(self) -> str:
        return f"{self.group_id}.upstream_join_id"

    @property
    def downstream_join_id(self) -> str:
        return f"{self.group_id}.downstream_join_id"

    @property
    def used_group_ids(self) -> set[str | None]:
        return {None, *self.dag.task_dict, *self.dag.task_group_dict}

    def get_dag(self) -> "DAG":
        return self.dag

    def get_task_group_dict(self) -> "dict[str | None, TaskGroup]":
        """Returns this group and all groups inside it, by id."""
        found = {self.group_id: self}
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                found |= child.get_task_group_dict()
        return found

    def topological_sort(self) -> "list[BaseOperator | TaskGroup]":
        """Returns the group's direct children, each after those that it depends on."""
        tasks = {
            name: list(child) if isinstance(child, TaskGroup) else [child] for name, child in self.children.items()
        }
        holder = {task.task_id: name for name, held in tasks.items() for task in held}
        upstream = {
            name: {holder[parent] for task in held for parent in task.upstream_task_ids if parent in holder} - {name}
            for name, held in tasks.items()
        }
        try:
            return [self.children[name] for name in topology.sort(upstream)]
        except topology.Cycle as cycle:
            raise AirflowDagCycleException(f"These have no order, since they wait for each other: {cycle}.") from None

    def hierarchical_alphabetical_sort(self) -> "list[BaseOperator | TaskGroup]":
        """Returns the child groups and then the child tasks, each sorted by id."""
        return sorted(self.children.values(), key=lambda child: (not isinstance(child, TaskGroup), child.node_id))

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.group_id and self.prefix_group_id else label

    def add(self, task: "BaseOperator") -> "BaseOperator":
        """Moves a task into this group, without changing its id."""
        if task.task_group:
            task.task_group.children.pop(task.task_id, None)
        task.task_group = self
        self.children[task.task_id] = task
        task.dag = self.dag
        return task

    def has_task(self, task: "BaseOperator") -> bool:
        return task in iter(self)

    def closest_mapped(self) -> "TaskGroup | None":
        group: TaskGroup | None = self
        while group and group.expand_input is None:
            group = group.parent_group
        return group

    @property
    def roots(self) -> "list[BaseOperator]":
        members = {task.task_id: task for task in self}
        return [task for task in members.values() if members.keys().isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> "list[BaseOperator]":
        """The group's last tasks that are not teardowns, since what follows a group does not wait for those."""
        members = {task.task_id: task for task in self}

        def is_last(task: "BaseOperator") -> bool:
            below = [members[child] for child in task.downstream_task_ids if child in members]
            return not task.is_teardown and all(child.is_teardown for child in below) and not (task.is_setup and below)

        return [task for task in members.values() if is_last(task)]

    def get_roots(self) -> "Iterator[BaseOperator]":
        return iter(self.roots)

    def get_leaves(self) -> "Iterator[BaseOperator]":
        return iter(self.leaves)

    def _exits(self) -> "Sequence[BaseOperator]":
        # A chain passes through a group that has no tasks.
        return self.leaves or list(self._upstream.values())

    def _follow(self, parents: "Sequence[BaseOperator]", label: str | None) -> None:
        self._upstream.update((parent.task_id, parent) for parent in parents)
        self.upstream_task_ids.update(self._upstream)
        super()._follow(parents, label)

    def _precede(self, node: DependencyMixin) -> None:
        self.downstream_task_ids.update(task.task_id for task in node.roots)
        if isinstance(node, TaskGroup):
            self.downstream_group_ids.add(node.group_id)
            node.upstream_group_ids.add(self.group_id)


class MappedTaskGroup(TaskGroup):
    """Every task in it runs once for each item, and sees the same item's results from the others."""

    expand_input: "ExpandInput"

    def __init__(self, *args: Any, expand_input: "ExpandInput", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.parent_group and self.parent_group.closest_mapped():
            raise NotImplementedError("A task group cannot be expanded inside a group that is itself expanded.")
        self.expand_input = expand_input

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.set_upstream(list(self.expand_input.references()))
