"""What a try leaves for those who look at it: its operator's extra links, and the runs of another DAG that it concerns.

Both are stored as XComs, so a new field needs a default.
"""

from typing import Literal

from msgspec import Struct

from turnout.core.states import TaskKey

# The value of the first is the address of each link by its name, and that of the second is an OtherRuns.
EXTRA_LINKS_KEY, OTHER_RUNS_KEY = KEYS = "_extra_links", "_other_runs"
# In a LinkPlugins, it stands for every operator.
EVERY_OPERATOR = "*"

# The sources of the plugins that have extra links, by the name of the operator's class that the links are for.
LinkPlugins = dict[str, tuple[str, ...]]
# "found" is for a run that existed already, and so was not started.
Relation = Literal["started", "cleared", "found", "awaits"]


class TaskOfRun(Struct, frozen=True, array_like=True):
    dag_id: str
    run_id: str
    task: TaskKey


class OtherRuns(Struct, frozen=True, omit_defaults=True):
    """One run by its id, or some by their logical dates."""

    relation: Relation
    dag_id: str
    run_id: str | None = None
    dates: tuple[float, ...] = ()
    # What is awaited within each run. With neither, it is the run itself.
    task_ids: tuple[str, ...] = ()
    group: str | None = None
    # The states that end the wait well.
    states: tuple[str | None, ...] = ()
