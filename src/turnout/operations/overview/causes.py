"""A cause, and the runs, tasks and DAGs that have it in common."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from turnout.core.states import TaskKey


class Case(NamedTuple):
    """A DAG, a run of it, or a task of that run. It stands for `size` that are alike, of which it is the first."""

    dag_id: str
    run: int | None = None
    task: TaskKey | None = None
    # None for what is still waiting.
    at: float | None = None
    size: int = 1
    text: str = ""
    # Whether the task waits for an answer.
    asks: bool = False


@dataclass
class Cause:
    # The same for as long as the cause is, so that an address can name it.
    key: str
    title: str
    # What its cases count: "task", "run" or "DAG".
    noun: str
    detail: str = ""
    pool: str | None = None
    cases: list[Case] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(case.size for case in self.cases)

    @property
    def dag_count(self) -> int:
        return len({case.dag_id for case in self.cases})


class Causes(dict[Hashable, Cause]):
    """In the order in which they were first met."""

    def of(self, what: Hashable, title: str, noun: str, detail: str = "", pool: str | None = None) -> Cause:
        if what not in self:
            key = hashlib.sha256(ascii(what).encode()).hexdigest()[:12]
            self[what] = Cause(key, title, noun, detail, pool)
        return self[what]


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:]
