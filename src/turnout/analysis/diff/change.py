"""One thing that `diff` reports."""

from dataclasses import dataclass
from enum import StrEnum

from turnout.analysis.scenario import Scenario
from turnout.core.graph import Location


class Kind(StrEnum):
    NOW_RUNS = "now-runs"
    NO_LONGER_RUNS = "no-longer-runs"
    TASK_STATE = "task-state"
    NOW_SUCCEEDS = "now-succeeds"
    NOW_FAILS = "now-fails"
    CHOICE = "choice"
    ADDED = "added"
    REMOVED = "removed"
    SETTING = "setting"


@dataclass(frozen=True)
class Change:
    kind: Kind
    # None for a change to the DAG as a whole.
    task_id: str | None
    message: str
    # In the new version, unless only the old one has the DAG.
    where: Location | None
    scenario: Scenario | None = None
    # The other tasks that the same cause affects.
    takes_along: tuple[str, ...] = ()

    @property
    def is_outcome(self) -> bool:
        return self.kind is not Kind.SETTING


@dataclass(frozen=True)
class Difference:
    changes: tuple[Change, ...] = ()
    # What was left out, in words.
    not_analysed: tuple[str, ...] = ()
