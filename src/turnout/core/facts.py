"""What reading the code of a DAG's tasks shows, beyond its graph. Facts are worked out on request, and never stored."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from turnout.core.graph import Location


class SelfSkip(StrEnum):
    """Whether a task can skip itself. A claim of "never" allows for UNKNOWN, but no warning rests on it."""

    NO = "no"
    UNKNOWN = "unknown"
    SHOWN = "shown"


class Returned(Struct, frozen=True, omit_defaults=True):
    """One result of a branch: ids of tasks or groups, as written."""

    names: tuple[str, ...]
    where: Location | None = None
    # The function tests values that the file has fixed, so this task may be unable to reach this `return`.
    may_be_dead: bool = False


class Branch(Struct, frozen=True, omit_defaults=True, tag="Branch"):
    results: tuple[Returned, ...] = ()
    # Whether it can return nothing but `results`.
    is_complete: bool = False


class ShortCircuit(Struct, frozen=True, omit_defaults=True, tag="ShortCircuit"):
    all_descendants: bool = True
    conditions: tuple[bool, ...] = (True, False)


class Input(Struct, frozen=True, omit_defaults=True):
    """A value that a task takes from another."""

    source: str
    # Whether the code shows that it expects to get None.
    is_optional: bool = False


class Pull(Struct, frozen=True, omit_defaults=True):
    """A call of xcom_pull that the dialects answer differently: from no task in particular, or from several."""

    sources: tuple[str, ...]
    where: Location | None = None


class TaskFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The defaults describe a task whose code cannot be read."""

    self_skip: SelfSkip = SelfSkip.UNKNOWN
    decides: Branch | ShortCircuit | None = None
    # It calls SkipMixin.skip(), with tasks that only a run can tell.
    skips_others: bool = False
    inputs: tuple[Input, ...] = ()
    pulls: tuple[Pull, ...] = ()
    ignored_arguments: tuple[str, ...] = ()


class Unavailable(Struct, frozen=True):
    """A name of Airflow's that cannot work, and a line that has it."""

    name: str
    why: str
    where: Location


class DagFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    dag_id: str
    tasks: dict[str, TaskFacts] = field(default_factory=dict)
    # The first tasks of each group, which a branch chooses by naming the group.
    group_roots: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ignored_arguments: tuple[str, ...] = ()
    # What the file leaves to the dialect, without showing which Airflow it was written for.
    left_to_dialect: tuple[Literal["catchup", "schedule"], ...] = ()
    # In the DAG's file, and in the modules that it imports.
    unavailable: tuple[Unavailable, ...] = ()


class PluginFacts(Struct, frozen=True, omit_defaults=True):
    name: str
    where: Location | None
    macros: tuple[str, ...] = ()
    timetables: tuple[str, ...] = ()
    # The parts that it has and Turnout does not act on.
    unused: tuple[str, ...] = ()
    has_on_load: bool = False
    # Why none of it is used, if so.
    idle_because: str | None = None
