"""A task's place in its DAG: its id, its group and its edges."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, cast

from turnout import settings
from turnout.sdk.definition import scope
from turnout.sdk.definition.dependencies import DependencyMixin
from turnout.sdk.definition.setup_teardown import SetupTeardownMixin

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.definition.task_group import TaskGroup


class DAGNode(DependencyMixin):
    """A task or a task group, and the tasks on either side of it."""

    upstream_task_ids: set[str]
    downstream_task_ids: set[str]

    def get_dag(self) -> "DAG | None":
        raise NotImplementedError

    def has_dag(self) -> bool:
        return self.get_dag() is not None

    @property
    def _tasks_by_id(self) -> "dict[str, BaseOperator]":
        return dag.task_dict if (dag := self.get_dag()) else {}

    @property
    def upstream_list(self) -> "list[BaseOperator]":
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> "list[BaseOperator]":
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> "list[BaseOperator]":
        return [self._tasks_by_id[task_id] for task_id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, *, upstream: bool = False) -> set[str]:
        found: set[str] = set()
        frontier = self.get_direct_relative_ids(upstream)
        while frontier:
            found |= frontier
            tasks = map(self._tasks_by_id.__getitem__, frontier)
            frontier = {other for task in tasks for other in task.get_direct_relative_ids(upstream)} - found
        return found

    def get_flat_relatives(self, upstream: bool = False) -> "list[BaseOperator]":
        return [self._tasks_by_id[task_id] for task_id in sorted(self.get_flat_relative_ids(upstream=upstream))]


class TaskNode(SetupTeardownMixin, DAGNode):
    task_id: str
    task_group: "TaskGroup | None" = None
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    _dag: "DAG | None" = None
    # The upstream tasks that were given with optional().
    _optional_task_ids: Collection[str] = ()

    def _place(self, label: str, dag: "DAG | None", group: "TaskGroup | None") -> None:
        self.label = label
        self.task_id = group.child_id(label) if group else label
        self.upstream_task_ids = set()
        self.downstream_task_ids = set()
        self.task_group = group
        if dag:
            dag.add_task(self._task)
        if scope.open_blocks:
            scope.open_blocks[-1].add_task(self)

    def _take_place_of(self, mapped: "TaskNode") -> None:
        """Takes the place of a mapped task, for one of its indexes."""
        for name in ("task_id", "_dag", "task_group", "upstream_task_ids", "downstream_task_ids"):
            setattr(self, name, getattr(mapped, name))
        self.is_setup, self.is_teardown = mapped.is_setup, mapped.is_teardown

    @property
    def _task(self) -> "BaseOperator":
        return cast("BaseOperator", self)

    @property
    def dag(self) -> "DAG":
        if self._dag is None:
            raise RuntimeError(f"{self!r} is in no DAG. Make it inside `with DAG(...)`, or pass dag=.")
        return self._dag

    @dag.setter
    def dag(self, dag: "DAG") -> None:
        dag.add_task(self._task)

    def get_dag(self) -> "DAG | None":
        return self._dag

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else "adhoc_airflow"

    @property
    def _dialect(self) -> int:
        return self._dag.dialect if self._dag else settings.integer("turnout", "dialect")

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def expansion_id(self) -> str | None:
        """The id of the mapped task or the mapped group that this task expands with."""
        if self._dag and self._dag.task_dict[self.task_id].is_mapped:
            return self.task_id
        group = self.get_closest_mapped_task_group()
        return group.group_id if group else None

    @property
    def roots(self) -> "Sequence[BaseOperator]":
        return [self._task]

    def get_closest_mapped_task_group(self) -> "TaskGroup | None":
        return self.task_group.closest_mapped() if self.task_group else None

    def get_needs_expansion(self) -> bool:
        return self.expansion_id is not None

    def get_upstreams_only_setups(self) -> "list[BaseOperator]":
        """The setups that this task relies on: those with no teardown, or with one that waits for it."""
        below = self.get_flat_relative_ids()

        def covers(setup: "BaseOperator") -> bool:
            teardowns = {task.task_id for task in setup.downstream_list if task.is_teardown}
            return not teardowns or not teardowns.isdisjoint(below)

        return [task for task in self.get_flat_relatives(upstream=True) if task.is_setup and covers(task)]

    def _add_upstream(self, parent: "BaseOperator", label: str | None) -> None:
        dag = self._dag or parent._dag
        if dag is None:
            raise RuntimeError(
                f"{parent!r} and {self!r} are in no DAG, so they cannot be joined. "
                "Make them inside `with DAG(...)`, or pass dag=."
            )
        dag.add_task(parent)
        dag.add_task(self._task)
        self.upstream_task_ids.add(parent.task_id)
        parent.downstream_task_ids.add(self.task_id)
        if (parent.task_id, self.task_id) not in dag.edges_made_at:
            dag.edges_made_at[parent.task_id, self.task_id] = scope.user_location()
        if label:
            dag.set_edge_info(parent.task_id, self.task_id, {"label": label})
