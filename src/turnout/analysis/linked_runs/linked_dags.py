"""The DAGs of a file or folder: which take part in a simulation, and which of those start of their own accord."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from turnout.analysis.checks.across_dags import alignment
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.scenario import Scenario, key_of, parse_choice
from turnout.analysis.subject import Subject
from turnout.core import assets
from turnout.core.assets import Target
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.timetables import Never


class LinkedDags:
    def __init__(self, subjects: Iterable[Subject]) -> None:
        self.subjects = {each.graph.dag_id: each for each in subjects}
        graphs = [each.graph for each in self.subjects.values()]
        self._checked = Project(graphs)
        self.conditions = {each.dag_id: each.asset_condition for each in graphs if each.asset_condition}
        # The tasks that trigger each DAG, as (DAG, task).
        self.triggerers: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._triggered: dict[str, set[str]] = defaultdict(set)
        self._awaited: dict[str, set[str]] = defaultdict(set)
        for graph in graphs:
            for task in graph.tasks:
                if task.triggers and task.triggers in self.subjects and task.triggers != graph.dag_id:
                    self.triggerers[task.triggers].append((graph.dag_id, task.task_id))
                    self._triggered[graph.dag_id].add(task.triggers)
                if task.senses and task.senses in self.subjects and task.senses != graph.dag_id:
                    self._awaited[graph.dag_id].add(task.senses)

    def producers(self, target: Target) -> list[tuple[str, str]]:
        return self._checked.producing_tasks(target)

    def unaligned_sensors(self, dag_id: str) -> set[str]:
        """Those that look for a logical date which the other DAG's schedule never gives."""
        found = alignment.unaligned_sensors(self.subjects[dag_id], self._checked)
        return {task_id for each in found for task_id in (each.task_id, *each.takes_along) if task_id}

    def starts_itself(self, dag_id: str) -> bool:
        """By its schedule or, if nothing here starts it, by hand."""
        graph = self.subjects[dag_id].graph
        return not isinstance(graph.schedule, Never) or not (graph.asset_condition or self.triggerers[dag_id])

    def around(self, first: str | None) -> tuple[list[str], list[str]]:
        """The DAGs that a run of this one bears on or waits for, or else all. Then those that have a run at first."""
        if first is None:
            return list(self.subjects), list(filter(self.starts_itself, self.subjects))
        found, started = {first: None}, {first: None}

        def need(dag_id: str) -> None:
            """A run of it is needed, and so are the runs that start one."""
            if dag_id not in found:
                found[dag_id] = None
                if self.starts_itself(dag_id):
                    started[dag_id] = None
                else:
                    for other in self._starters(dag_id):
                        need(other)

        def is_updated(target: Target) -> bool:
            return any(dag_id in found for dag_id, _ in self.producers(target))

        size = 0
        while size != (size := len(found)):
            found |= {target: None for dag_id in list(found) for target in sorted(self._triggered[dag_id])}
            for dag_id, condition in self.conditions.items():
                if dag_id not in found and any(map(is_updated, assets.targets(condition))):
                    others = () if assets.holds(condition, is_updated) else self._starters(dag_id)
                    found[dag_id] = None
                    for other in others:
                        need(other)
            if size == len(found):
                for dag_id in self.subjects:
                    for other in sorted(self._awaited[dag_id]) if dag_id in found else ():
                        need(other)
                    if not self._awaited[dag_id].isdisjoint(found):
                        need(dag_id)
        return list(found), list(started)

    def scenarios(self, given: Scenario, choose: Mapping[str, str], first: str | None) -> dict[str, Scenario]:
        """Splits it by DAG. A name is `DAG:TASK`, or else is of the first DAG, or of the only one that has it."""
        options = given.fail, given.skip, given.slow, given.items, choose
        places = {text: self._place(text, first) for option in options for text in option}
        split = {}
        for dag_id in dict.fromkeys(dag_id for dag_id, _ in places.values()):
            subject, own = self.subjects[dag_id], {text: name for text, (of, name) in places.items() if of == dag_id}
            fail, skip, slow = (tuple(own[text] for text in option if text in own) for option in options[:3])
            items = {own[text]: count for text, count in given.items.items() if text in own}
            choices = {own[text]: parse_choice(subject, own[text], choose[text]) for text in choose if text in own}
            split[dag_id] = Scenario(choices, fail, skip, slow, items)
            split[dag_id].validate(subject)
        return split

    def _place(self, text: str, first: str | None) -> tuple[str, str]:
        dag_id, colon, name = text.partition(":")
        if colon:
            if dag_id not in self.subjects:
                raise UserError(f"There is no DAG {dag_id!r} among those given.{did_you_mean(dag_id, self.subjects)}")
            return dag_id, name
        having = [each for each, subject in self.subjects.items() if subject.tasks_named(key_of(text).task_id)]
        if first and (first in having or not having):
            return first, text
        if len(having) == 1 and not first:
            return having[0], text
        if having:
            raise UserError(f"Say which DAG's task {text} is: {_either([f'{each}:{text}' for each in having])}.")
        tasks = (task_id for subject in self.subjects.values() for task_id in subject.tasks)
        raise UserError(f"No DAG has a task {text!r}.{did_you_mean(text, tasks)}")

    def _starters(self, dag_id: str) -> list[str]:
        targets = assets.targets(self.conditions[dag_id]) if dag_id in self.conditions else ()
        tasks = [*self.triggerers[dag_id], *(task for each in targets for task in self.producers(each))]
        return [other for other, _ in tasks]


def _either(names: Collection[str]) -> str:
    return listing(list(names), most=6).replace(" and ", " or ")
