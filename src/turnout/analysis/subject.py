"""A DAG as analysis sees it: its graph, what its code shows, and what its branches can choose."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from turnout import settings
from turnout.core import lengths
from turnout.core.errors import listing
from turnout.core.facts import Branch, DagFacts, Returned, SelfSkip, ShortCircuit, TaskFacts
from turnout.core.gates import Gate, gates
from turnout.core.graph import DEFAULT_POOL, Graph
from turnout.core.rules import RULES, TriggerRule
from turnout.core.topology import Topology, groups_around

# The ids that a branch returns, or the condition of a short circuit.
Choice = tuple[str, ...] | bool
_UNREAD = TaskFacts()


class Targets(NamedTuple):
    tasks: frozenset[str]
    # The names that would fail the branch.
    invalid: tuple[str, ...]


class Subject:
    """The DAG that is being analysed. A decider is one of its branches, short circuits or approvals."""

    def __init__(self, graph: Graph, facts: DagFacts) -> None:
        self.graph = graph
        self.facts = facts
        self.topology = Topology(graph)
        self.tasks = self.topology.tasks
        self.deciders: dict[str, Branch | ShortCircuit] = {
            task_id: decides for task_id in self.tasks if (decides := self.about(task_id).decides)
        }
        self.branches = {task_id: each for task_id, each in self.deciders.items() if isinstance(each, Branch)}
        self.approvals = {
            task_id: each
            for task_id, each in self.deciders.items()
            if isinstance(each, ShortCircuit) and each.is_approval
        }
        self.is_strict = settings.flag("turnout", "strict_branch_targets")
        self.max_map_length = settings.integer("core", "max_map_length")
        self._groups_around = groups_around(graph)
        self._choices: dict[str, list[Choice]] = {}

    @classmethod
    def among(cls, facts: Iterable[DagFacts], graph: Graph) -> "Subject":
        """`facts` are those of all DAGs of the file."""
        return cls(graph, next((each for each in facts if each.dag_id == graph.dag_id), DagFacts(dag_id=graph.dag_id)))

    @property
    def is_straightforward(self) -> bool:
        """Whether there is nothing to prove: every task runs unless another fails, and any failure fails the run."""
        fixed = [each for each in self.graph.expansions.values() if not any(lengths.sources(each))]
        return (
            not self.deciders
            and all(0 < lengths.evaluate(each, lambda _: 0) <= self.max_map_length for each in fixed)
            and all(task.rule is TriggerRule.ALL_SUCCESS and not task.optional for task in self.graph.tasks)
            and not any(each.self_skip is SelfSkip.SHOWN or each.skips_others for each in self.facts.tasks.values())
        )

    @property
    def looks_outside(self) -> bool:
        """Whether it names another DAG, an asset to wait for, a pool or a role."""
        return (
            self.graph.asset_condition is not None
            or bool(self.graph.access_control)
            or any(
                task.senses or task.triggers or task.dependent or task.claim.pool != DEFAULT_POOL
                for task in self.graph.tasks
            )
        )

    @property
    def may_lack_values(self) -> bool:
        """Whether a task asks for a param that is not declared, or for the value of a task that is not its parent."""
        return any(
            facts.unknown_params or any(each.source not in self.tasks[task_id].upstream for each in facts.inputs)
            for task_id in self.tasks
            for facts in [self.about(task_id)]
        )

    @cached_property
    def unread(self) -> list[str]:
        """What the code does not show about the tasks that skip others."""
        branches = [task_id for task_id, branch in self.branches.items() if not branch.is_complete]
        skippers = [task_id for task_id in self.tasks if self.about(task_id).skips_others]
        texts = ((branches, "what {} can return"), (skippers, "which tasks {} can skip"))
        return [text.format(listing(task_ids)) for task_ids, text in texts if task_ids]

    @cached_property
    def below_deciders(self) -> set[str]:
        return self.topology.descendants(self.deciders)

    @cached_property
    def gates(self) -> dict[str, list[Gate]]:
        return gates(self.topology)

    @cached_property
    def default_items(self) -> int:
        """How many items a task gives to those mapped over it, in a simulation. It is enough for every at_least."""
        return min(max([2, *(RULES[task.rule].least for task in self.graph.tasks)]), self.max_map_length)

    def simulated_length(self, task_id: str, items: Callable[[str], int] | None = None) -> int:
        """How many indexes a mapped task has, if each source gives its `items`. An index of a mapped one gives one."""

        def given_by(source: str) -> int:
            if self.tasks[source].expansion:
                return self.simulated_length(source, items)
            return items(source) if items else self.default_items

        return lengths.evaluate(self.graph.expansions[self.tasks[task_id].expansion or ""], given_by)

    def tasks_named(self, name: str) -> list[str]:
        """The task with this id, or else those of the task group."""
        return [name] if name in self.tasks else [task.task_id for task in self.graph.tasks_in(name)]

    def about(self, task_id: str) -> TaskFacts:
        return self.facts.tasks.get(task_id, _UNREAD)

    def targets(self, branch: str, names: Iterable[str]) -> Targets:
        tasks: set[str] = set()
        invalid = []
        for name in names:
            named = self.facts.group_roots.get(name, (name,))
            allowed = [
                task
                for task in named
                if task in self.tasks and (not self.is_strict or branch in self.tasks[task].upstream)
            ]
            tasks.update(allowed)
            if named and not allowed:
                invalid.append(name)
        return Targets(frozenset(tasks), tuple(invalid))

    def bad_results(self, branch: str) -> list[Returned]:
        return [each for each in self.branches[branch].results if self.targets(branch, each.names).invalid]

    def choices(self, decider: str) -> list[Choice]:
        """The decider's valid choices. For a branch whose code cannot be read, each arm is one choice."""
        if decider not in self._choices:
            self._choices[decider] = self._find_choices(decider)
        return self._choices[decider]

    def default_choice(self, decider: str) -> Choice:
        """The first valid choice or, if there is none, the first invalid one."""
        if choices := self.choices(decider):
            return choices[0]
        return next((each.names for each in self.branches[decider].results), ())

    def _find_choices(self, decider: str) -> list[Choice]:
        decides = self.deciders[decider]
        if isinstance(decides, ShortCircuit):
            return list(decides.conditions)
        read = [each.names for each in decides.results if not self.targets(decider, each.names).invalid]
        if not decides.is_complete:
            named = self.targets(decider, (name for names in read for name in names)).tasks
            arms = [self._arm(decider, child) for child in self.topology.downstream[decider] if child not in named]
            read += [(arm,) for arm in dict.fromkeys(arms)]
        # The empty choice goes last, so that it is not the default.
        return [*sorted(read, key=lambda names: not names)] or ([] if decides.is_complete else [()])

    def _arm(self, branch: str, child: str) -> str:
        """The outermost group that begins with the child and does not hold the branch, or else the child."""
        around_branch = self._groups_around[self.tasks[branch].group]
        around_child, roots = self._groups_around[self.tasks[child].group], self.facts.group_roots
        groups = [group for group in around_child if group not in around_branch and child in roots.get(group, ())]
        # A group that holds all the children holds several arms.
        children = set(self.topology.downstream[branch])
        return next((group for group in groups if children - set(roots[group])), child)
