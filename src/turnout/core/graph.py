"""A DAG as plain data: all that the scheduler knows of a DAG file.

Graphs are stored with their runs, so a new field needs a default and an old one keeps its meaning.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from turnout.core.access.permissions import Permission
from turnout.core.assets import Condition, Target
from turnout.core.backports import StrEnum
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.lengths import Length
from turnout.core.params import ParamSpec
from turnout.core.rules import TriggerRule
from turnout.core.ticks import Zone
from turnout.core.timetables import Never, Schedule, Window


class Location(Struct, frozen=True, array_like=True):
    file: str
    line: int


class Role(StrEnum):
    WORK = "work"
    SETUP = "setup"
    TEARDOWN = "teardown"


class Retry(Struct, frozen=True, omit_defaults=True):
    """Delays are in seconds. A `backoff` above 1 multiplies the delay after each try."""

    times: int = 0
    delay: float = 300.0
    backoff: float = 1.0
    max_delay: float = 86400.0


class Dependent(Struct, frozen=True, omit_defaults=True):
    """A task of another DAG, to be cleared along with the one that names it. Its texts may be Jinja templates."""

    dag_id: str
    task_id: str
    # None stands for the date of the run that is being cleared.
    logical_date: str | None = None
    # The most DAGs that the clearing may pass through.
    depth: int = 10


class Awaited(Struct, frozen=True, omit_defaults=True):
    """What a task waits for in the DAG that it senses or triggers. With no task and no group, it is the run."""

    # Each may be a Jinja template.
    task_ids: tuple[str, ...] = ()
    group: str | None = None
    # The seconds by which that run's logical date is before the task's own. None if only a run can tell.
    earlier_by: float | None = None
    # False if a state such as running is enough.
    until_end: bool = True


DEFAULT_POOL = "default_pool"


class Resources(Struct, frozen=True, omit_defaults=True):
    """What a task needs, besides its upstream tasks, before it may start."""

    pool: str = DEFAULT_POOL
    slots: int = 1
    weight: int = 1
    weight_rule: Literal["downstream", "upstream", "absolute"] = "downstream"
    most_per_dag: int | None = None
    most_per_run: int | None = None
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    queue: str = "default"
    # Set for a single try: why task_instance_mutation_hook gave it no resources. The try then fails.
    fault: str | None = None


class TaskSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task_id: str
    operator: str = ""
    defined_at: Location | None = None
    group: str | None = None
    upstream: tuple[str, ...] = ()
    rule: TriggerRule = TriggerRule.ALL_SUCCESS
    role: Role = Role.WORK
    # For a teardown: whether its failure counts towards the run's state.
    fails_run: bool = False
    # The mapped task or mapped group that this task expands with: a key of Graph.expansions.
    expansion: str | None = None
    # Whether the task succeeds without a process, as an EmptyOperator does.
    noop: bool = False
    retry: Retry = Retry()
    claim: Resources = Resources()
    timeout: float | None = None
    # The states that have a callback, which must run even if the task's own process cannot run it.
    callbacks: tuple[str, ...] = ()
    inlets: tuple[Target, ...] = ()
    outlets: tuple[Target, ...] = ()
    dependent: Dependent | None = None
    # The id of the DAG that a SubDagOperator runs.
    subdag: str | None = None
    # The id of the DAG that the task triggers, and of the one that it waits for. Each may be a Jinja template.
    triggers: str | None = None
    senses: str | None = None
    awaits: Awaited | None = None
    # The seconds within which the task must have succeeded or been skipped.
    sla: float | None = None
    # Those of `upstream` that it only waits for. Its rule does not see them.
    optional: tuple[str, ...] = ()
    # The seconds from the start of its first try within which its last must have ended.
    total_timeout: float | None = None

    @property
    def required(self) -> tuple[str, ...]:
        """The upstream tasks that its rule sees."""
        if not self.optional:
            return self.upstream
        optional = set(self.optional)
        return tuple(each for each in self.upstream if each not in optional)


class DeadlineSpec(Struct, frozen=True, omit_defaults=True):
    """A DeadlineAlert: the run must have succeeded `seconds` after its reference.

    The DAG's code is asked for each run if the reference is "code", or if `seconds` is None.
    """

    reference: Literal["queued_at", "logical_date", "average_runtime", "code"]
    seconds: float | None = None
    name: str | None = None
    # For "average_runtime": how many successful runs it takes in, and how many it needs.
    max_runs: int = 0
    min_runs: int = 0


class GroupSpec(Struct, frozen=True, omit_defaults=True):
    group_id: str
    parent: str | None = None
    retry: Retry = Retry()
    # The seconds that each try of the group may take, from the start of its first task.
    timeout: float | None = None


class EdgeLabel(Struct, frozen=True, array_like=True):
    upstream: str
    downstream: str
    text: str


class Graph(Struct, frozen=True, kw_only=True, omit_defaults=True):
    dag_id: str
    # In topological order.
    tasks: tuple[TaskSpec, ...] = ()
    groups: tuple[GroupSpec, ...] = ()
    labels: tuple[EdgeLabel, ...] = ()
    expansions: dict[str, Length] = field(default_factory=dict)
    params: dict[str, ParamSpec] = field(default_factory=dict)
    defined_at: Location | None = None
    dialect: Literal[2, 3] = 3
    description: str | None = None
    doc: str | None = None
    renders_natively: bool = False
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    schedule: Schedule = Never()
    # Set only for a DAG that is scheduled by time. Many others start at now(), so each import would be a new version.
    window: Window = Window()
    timezone: Zone = "UTC"
    # Updates of assets that start a run, whatever the schedule.
    asset_condition: Condition | None = None
    paused_at_creation: bool = False
    max_active_tasks: int = 16
    max_active_runs: int = 16
    timeout: float | None = None
    fail_fast: bool = False
    # Which version a run that is cleared or backfilled goes on with, unless the user chooses. None is the default.
    reruns_on_latest: bool | None = None
    callbacks: tuple[str, ...] = ()
    # The cluster policies that were in force, by the names of their hooks.
    policies: tuple[str, ...] = ()
    # For a subdag, the id of the DAG that runs it.
    parent: str | None = None
    deadlines: tuple[DeadlineSpec, ...] = ()
    # After so many failed runs in a row, the DAG is paused. 0 means never.
    max_failed_runs: int = 0
    # By role. Even an empty one takes the place of what roles are granted on this DAG by its id.
    access_control: dict[str, tuple[Permission, ...]] | None = None

    @property
    def has_deadlines(self) -> bool:
        return bool(self.deadlines) or any(task.sla is not None for task in self.tasks)

    @property
    def has_mutation_hook(self) -> bool:
        return "task_instance_mutation_hook" in self.policies

    def tasks_in(self, group_id: str | None) -> list[TaskSpec]:
        inside = {group_id}
        while deeper := {group.group_id for group in self.groups if group.parent in inside} - inside:
            inside |= deeper
        return [task for task in self.tasks if task.group in inside]


class Timing(Struct, frozen=True, omit_defaults=True):
    """The part of a graph that says when it runs, which is all that the scheduler keeps of a DAG between runs."""

    schedule: Schedule = Never()
    window: Window = Window()
    asset_condition: Condition | None = None
    max_active_runs: int = 16

    @classmethod
    def of(cls, graph: Graph) -> "Timing":
        return cls(graph.schedule, graph.window, graph.asset_condition, graph.max_active_runs)


def is_template(name: str) -> bool:
    """Whether a name that a task gives for another DAG, or for a task of one, is known only in a run."""
    return "{" in name


def choose_graph(graphs: Sequence[Graph], dag_id: str | None, path: str, option: str = "--dag") -> Graph:
    """The DAG that a user means, among those of one file."""
    by_id = {graph.dag_id: graph for graph in graphs}
    ids = listing(sorted(by_id), most=10)
    if not graphs:
        raise UserError(
            f"{path} defines no DAG. Make one in a `with DAG(...):` block, or by calling a function marked @dag."
        )
    graphs = [graph for graph in graphs if not graph.parent]
    if dag_id is None and len(graphs) > 1:
        raise UserError(f"{path} defines {len(graphs)} DAGs: {ids}. Choose one with {option}.")
    if dag_id is not None and dag_id not in by_id:
        raise UserError(f"{path} has no DAG {dag_id!r}.{did_you_mean(dag_id, by_id) or f' It defines {ids}.'}")
    return by_id[dag_id] if dag_id else graphs[0]
