"""What a test can say about a run, such as `runs("publish") & ~succeeds("quality")`."""

from collections.abc import Iterator
from typing import Literal, NoReturn

from msgspec import Struct

Verb = Literal["runs", "succeeds", "fails", "skipped"]


class _Operators(Struct, frozen=True, tag=True):
    def __and__(self, other: "Statement") -> "Statement":
        return Joined("&", self, other) if isinstance(other, _Operators) else NotImplemented  # type: ignore[arg-type]

    def __or__(self, other: "Statement") -> "Statement":
        return Joined("|", self, other) if isinstance(other, _Operators) else NotImplemented  # type: ignore[arg-type]

    def __invert__(self) -> "Statement":
        return Not(self)  # type: ignore[arg-type]

    def __bool__(self) -> NoReturn:
        # Python's `and` would drop one side, and the rule would be proved of the other alone.
        raise TypeError(f"{self!r} is neither true nor false. Combine statements with &, | and ~, not and, or and not.")


class Fact(_Operators, frozen=True):
    """About a task or a group or, with no name, about the run."""

    verb: Verb
    name: str | None

    def __repr__(self) -> str:
        return f"{self.verb}()" if self.name is None else f'{self.verb}("{self.name}")'


class Not(_Operators, frozen=True):
    inner: "Statement"

    def __repr__(self) -> str:
        return f"~({self.inner!r})" if isinstance(self.inner, Joined) else f"~{self.inner!r}"


class Joined(_Operators, frozen=True):
    operator: Literal["&", "|"]
    left: "Statement"
    right: "Statement"

    def __repr__(self) -> str:
        def side(each: Statement) -> str:
            return f"({each!r})" if isinstance(each, Joined) and each.operator != self.operator else repr(each)

        return f"{side(self.left)} {self.operator} {side(self.right)}"


Statement = Fact | Not | Joined


def facts_in(statement: Statement) -> Iterator[Fact]:
    match statement:
        case Fact():
            yield statement
        case Not(inner):
            yield from facts_in(inner)
        case Joined(_, left, right):
            yield from facts_in(left)
            yield from facts_in(right)
