"""What an import has brought, and what it has left."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

_MOST_NAMED = 100

# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], object]


@dataclass
class Left:
    """Things that were left in Airflow for one reason. Only the first are named."""

    what: str
    why: str
    count: int = 0
    names: list[str] = field(default_factory=list)


@dataclass
class Report:
    # By a plural noun.
    brought: Counter[str] = field(default_factory=Counter)
    left: dict[tuple[str, str], Left] = field(default_factory=dict)
    # Sentences about what else has happened.
    remarks: list[str] = field(default_factory=list)

    def leave(self, what: str, why: str, name: str | None = None, count: int = 1) -> None:
        left = self.left.setdefault((what, why), Left(what, why))
        left.count += count
        if name and name not in left.names and len(left.names) < _MOST_NAMED:
            left.names.append(name)
