"""The literals that stand for what happens in a run."""

from dataclasses import dataclass, field

from turnout.analysis.proof.logic import FALSE, Logic
from turnout.analysis.proof.verdicts import States
from turnout.analysis.subject import Subject


@dataclass
class TaskLiterals:
    """Literals about one task or, if it is mapped, about one index of it."""

    runs: int = FALSE
    fails: int = FALSE
    skips_itself: int = FALSE
    ends: States = field(default_factory=dict)
    # The states that any of its indexes ends in.
    shows: States = field(default_factory=dict)
    # For each decider above it: whether that skips it, and whether the task had started or ended by then.
    told_by: dict[str, int] = field(default_factory=dict)
    escapes: dict[str, int] = field(default_factory=dict)
    is_forced: int = FALSE
    # Whether its rule could go either way, by the order of finishing.
    contested: int = FALSE
    # For each decider above it with targets still to come: whether the task can be decided before that succeeds.
    is_ahead_of: dict[str, int] = field(default_factory=dict)


class RunLiterals:
    def __init__(self, logic: Logic, subject: Subject) -> None:
        self.logic = logic
        self.subject = subject
        self.tasks: dict[str, TaskLiterals] = {}
        # Possibilities that no warning may be based on: skips that the code does not show, empty maps, unequal indexes.
        self.assumptions: list[int] = []
        # The outcomes of races that differ from what waiting for every upstream task would give.
        self.race_outcomes: list[int] = []
        # Tasks whose other indexes may end in any state, as far as the model knows.
        self.loose: set[str] = set()
        self.anyone_skips_others = any(each.skips_others for each in subject.facts.tasks.values())

    def seen_by(self, viewer: str, task_id: str) -> States:
        task = self.tasks[task_id]
        return task.ends if self.share_indexes(viewer, task_id) else task.shows

    def share_indexes(self, one: str, other: str) -> bool:
        return self.subject.tasks[one].expansion == self.subject.tasks[other].expansion

    def assume(self) -> int:
        self.assumptions.append(self.logic.free())
        return self.assumptions[-1]
