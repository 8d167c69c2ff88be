"""A DAG as plain data: all that the scheduler knows of a DAG file.

Graphs are stored with their runs, so a new field needs a default and an old one keeps its meaning.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from turnout.core.lengths import Length
from turnout.core.params import ParamSpec
from turnout.core.rules import TriggerRule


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
    # Succeeds without a process.
    noop: bool = False
    retry: Retry = Retry()
    timeout: float | None = None
    # The states that have a callback, which must run even if the task's own process cannot run it.
    callbacks: tuple[str, ...] = ()


class GroupSpec(Struct, frozen=True, omit_defaults=True):
    group_id: str
    parent: str | None = None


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
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    paused_at_creation: bool = False
    max_active_tasks: int = 16
    max_active_runs: int = 16
    timeout: float | None = None
    fail_fast: bool = False
    callbacks: tuple[str, ...] = ()
