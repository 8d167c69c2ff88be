"""What reading the code of a DAG's tasks shows, beyond its graph. Facts are worked out on request, and never stored."""

from typing import Literal

from msgspec import Struct, field

from turnout.core.backports import StrEnum
from turnout.core.graph import Location
from turnout.core.stream.hooks import IN_TASKS


class SelfSkip(StrEnum):
    """Whether a task can skip itself. A proof allows that an UNKNOWN task may, but no warning is based on that."""

    NO = "no"
    UNKNOWN = "unknown"
    SHOWN = "shown"


class Returned(Struct, frozen=True, omit_defaults=True):
    """One result of a branch: ids of tasks or groups, as written."""

    names: tuple[str, ...]
    where: Location | None = None
    # The function tests values that are fixed in the file, so this task may never reach this `return`.
    may_be_dead: bool = False


class Branch(Struct, frozen=True, omit_defaults=True, tag="Branch"):
    results: tuple[Returned, ...] = ()
    # Whether it can return nothing but `results`.
    is_complete: bool = False
    # If a person chooses: the id that each option stands for.
    options: tuple[tuple[str, str], ...] = ()


class ShortCircuit(Struct, frozen=True, omit_defaults=True, tag="ShortCircuit"):
    all_descendants: bool = True
    conditions: tuple[bool, ...] = (True, False)
    # Whether the file says ignore_downstream_trigger_rules=True, and does not just leave it at that.
    overrides_on_purpose: bool = False
    # An approval is true if it is approved. One that fails on a rejection has only that condition.
    is_approval: bool = False
    fails_on_reject: bool = False


class Input(Struct, frozen=True, omit_defaults=True):
    """A value that a task takes from another."""

    source: str
    # Whether the code shows that it expects to get None.
    is_optional: bool = False
    # Whether it goes to code that was not read, such as a provider's, which may or may not expect None.
    is_unread: bool = False
    in_template: bool = False


class Pull(Struct, frozen=True, omit_defaults=True):
    """A call of xcom_pull whose result differs between Airflow 2 and 3: it names no task, or several."""

    sources: tuple[str, ...]
    where: Location | None = None


class UnknownParam(Struct, frozen=True):
    name: str
    declared: tuple[str, ...]
    # False if the DAG lets Jinja render what is undefined.
    fails: bool


class TaskFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The defaults describe a task whose code cannot be read."""

    self_skip: SelfSkip = SelfSkip.UNKNOWN
    decides: Branch | ShortCircuit | None = None
    # The task calls SkipMixin.skip(), and which tasks it skips is known only at run time.
    skips_others: bool = False
    inputs: tuple[Input, ...] = ()
    pulls: tuple[Pull, ...] = ()
    run_as_user: str | None = None
    ignored_arguments: tuple[str, ...] = ()
    # Its code looks at how other tasks did, and has a `raise`, as that of a task which sums up failures does.
    judges_others: bool = False
    # The params that its templates cannot do without, and that neither it nor its DAG declares.
    unknown_params: tuple[UnknownParam, ...] = ()
    # Whether the DAG that it triggers or waits for is of this installation. A provider's operator may mean another.
    links_here: bool = False


class Unavailable(Struct, frozen=True):
    """An Airflow name that cannot work in Turnout, and a line that uses it."""

    name: str
    why: str
    where: Location


class DagFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    dag_id: str
    tasks: dict[str, TaskFacts] = field(default_factory=dict)
    # The first tasks of each group, which a branch chooses by naming the group.
    group_roots: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ignored_arguments: tuple[str, ...] = ()
    # Arguments whose meaning depends on the dialect, in a file that does not show which Airflow it was written for.
    left_to_dialect: tuple[Literal["catchup", "schedule"], ...] = ()
    # These are found in the DAG's file and in the modules that it imports.
    unavailable: tuple[Unavailable, ...] = ()


class PluginFacts(Struct, frozen=True, omit_defaults=True):
    name: str
    where: Location | None
    macros: tuple[str, ...] = ()
    timetables: tuple[str, ...] = ()
    # The parts of the plugin that Turnout does not act on.
    unused: tuple[str, ...] = ()
    # The names of what each of those parts holds, and of its listeners and links.
    contents: dict[str, tuple[str, ...]] = field(default_factory=dict)
    has_on_load: bool = False
    # Its file within the plugins folder, or its entry point.
    source: str = ""
    # The names of its listeners' hooks: those that are called, and those that are not.
    hooks: tuple[str, ...] = ()
    unused_hooks: tuple[str, ...] = ()
    # The names of the classes that it has extra links for, or EVERY_OPERATOR.
    linked_operators: tuple[str, ...] = ()
    # Why the whole plugin is ignored, if it is.
    idle_because: str | None = None

    @property
    def is_loaded_by_tasks(self) -> bool:
        return not IN_TASKS.isdisjoint(self.hooks)
