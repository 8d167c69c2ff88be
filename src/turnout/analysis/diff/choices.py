"""Which choice in one version of a DAG is which in the other."""

from collections.abc import Iterable

from turnout.analysis.subject import Choice, Subject


def effect(subject: Subject, decider: str, choice: Choice) -> object:
    """To name a group is to name its first tasks."""
    return choice if isinstance(choice, bool) else subject.targets(decider, choice)


class Counterparts:
    """Finds, among some choices of a decider in one version, that with the same names or else the same effect."""

    def __init__(self, subject: Subject, decider: str, choices: Iterable[Choice]) -> None:
        self._decider = decider
        self._by_names = {_unordered(each): each for each in choices}
        self._by_effect = {effect(subject, decider, each): each for each in self._by_names.values()}

    def of(self, other: Subject, choice: Choice) -> Choice | None:
        return self._by_names.get(_unordered(choice), self._by_effect.get(effect(other, self._decider, choice)))


def _unordered(choice: Choice) -> object:
    return choice if isinstance(choice, bool) else frozenset(choice)
