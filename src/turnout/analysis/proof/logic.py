"""Boolean formulas, built gate by gate in a SAT solver. A literal is an integer, and its negative is its negation."""

from collections.abc import Iterable, Sequence

TRUE, FALSE = 1, -1


class Solution:
    """The value of each literal in one solution."""

    def __init__(self, literals: list[int]) -> None:
        self._literals = literals

    def __getitem__(self, literal: int) -> bool:
        # The solver leaves out the last variables if no clause has them.
        is_true = abs(literal) <= len(self._literals) and self._literals[abs(literal) - 1] > 0
        return is_true == (literal > 0)


class Logic:
    def __init__(self) -> None:
        # It is imported here, so that a DAG with nothing to prove does not load the solver.
        from pysat.solvers import Minisat22

        self._solver = Minisat22()
        self._solver.add_clause([TRUE])
        self._count = TRUE
        self._conjunctions: dict[frozenset[int], int] = {}

    def close(self) -> None:
        self._solver.delete()

    def free(self) -> int:
        self._count += 1
        return self._count

    def all(self, literals: Iterable[int]) -> int:
        parts = frozenset(literals) - {TRUE}
        if FALSE in parts or any(-part in parts for part in parts):
            return FALSE
        if len(parts) <= 1:
            return next(iter(parts), TRUE)
        if parts not in self._conjunctions:
            whole = self._conjunctions[parts] = self.free()
            self._solver.add_clause([whole, *(-part for part in parts)])
            for part in parts:
                self._solver.add_clause([-whole, part])
        return self._conjunctions[parts]

    def any(self, literals: Iterable[int]) -> int:
        return -self.all(-literal for literal in literals)

    def both(self, *literals: int) -> int:
        return self.all(literals)

    def either(self, *literals: int) -> int:
        return self.any(literals)

    def one_of(self, count: int) -> list[int]:
        """Literals of which exactly one is true."""
        picks, none_yet = [], TRUE
        for position in range(count):
            takes = TRUE if position == count - 1 else -self.free()
            picks.append(self.both(none_yet, takes))
            none_yet = self.both(none_yet, -takes)
        return picks

    def at_most_one(self, literals: Iterable[int]) -> int:
        some, clashes = FALSE, []
        for literal in literals:
            clashes.append(self.both(some, literal))
            some = self.either(some, literal)
        return -self.any(clashes)

    def at_least(self, count: int, literals: Sequence[int]) -> int:
        spare = len(literals) - count
        if spare < 0:
            return FALSE
        if spare + 1 < count:
            # Counting the false ones takes fewer gates.
            return -self.at_least(spare + 1, [-literal for literal in literals])
        reached = [TRUE] + [FALSE] * count
        for literal in literals:
            for number in range(count, 0, -1):
                reached[number] = self.either(reached[number], self.both(reached[number - 1], literal))
        return reached[count]

    def learn(self, literal: int) -> None:
        """Adds a proved literal as a clause, so that later queries need not prove it again."""
        self._solver.add_clause([literal])

    def possible(self, needed: Sequence[int]) -> bool:
        return FALSE not in needed and bool(self._solver.solve(needed))

    def solve(self, needed: Sequence[int], wanted: Sequence[int] = ()) -> Solution | None:
        """Makes all of `needed` true, and as many of `wanted` as it can. It drops the last conflicting one first."""
        if not self.possible(needed):
            return None
        kept = dict.fromkeys(literal for literal in wanted if literal not in (TRUE, FALSE))
        while wanted and not self._solver.solve([*needed, *kept]):
            in_the_way = set(self._solver.get_core())
            del kept[next(literal for literal in reversed(kept) if literal in in_the_way)]
        return Solution(self._solver.get_model())
