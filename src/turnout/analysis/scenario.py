"""What happens to the tasks of a simulated run. Every task that is not named succeeds."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from turnout.analysis.subject import Choice, Subject
from turnout.core.approvals.questions import APPROVE, REJECT
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.facts import ShortCircuit
from turnout.core.states import UNMAPPED, TaskKey


@dataclass(frozen=True)
class Scenario:
    """A task is named `id` or, for one index of a mapped task, `id[index]`.

    In `fail`, `skip` and `slow`, the id of a task group stands for all its tasks.
    """

    choose: Mapping[str, Choice] = field(default_factory=dict)
    fail: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    # These wait until no other task can go on.
    slow: tuple[str, ...] = ()
    # How many items a task gives to those that are mapped over it.
    items: Mapping[str, int] = field(default_factory=dict)

    def arguments(self) -> list[str]:
        """The arguments that give this scenario to `turnout simulate`."""
        words = []
        for decider, choice in self.choose.items():
            words += ["--choose", f"{decider}={str(choice).lower() if isinstance(choice, bool) else ','.join(choice)}"]
        items = tuple(f"{task_id}={count}" for task_id, count in self.items.items())
        for option, values in (("--fail", self.fail), ("--skip", self.skip), ("--slow", self.slow), ("--items", items)):
            words += [word for value in values for word in (option, value)]
        return words

    def command(self, file: str, dag_id: str | None = None) -> str:
        return shlex.join(["turnout", "simulate", file, *(["--dag", dag_id] if dag_id else []), *self.arguments()])

    def validate(self, subject: Subject) -> None:
        for name in [*self.choose, *self.fail, *self.skip, *self.slow, *self.items]:
            _require_task(subject, key_of(name))
        for name in sorted(names_in(subject, self.fail) & names_in(subject, self.skip)):
            raise UserError(f"{name} cannot both fail and skip itself. Keep one.")
        for name, choice in self.choose.items():
            _require_choice(subject, key_of(name).task_id, choice)
        for name, count in self.items.items():
            if name not in subject.topology.map_sources:
                sources = listing(sorted(subject.topology.map_sources), most=10)
                advice = f"Tasks are mapped over {sources}." if sources else "Leave out its items."
                raise UserError(f"No task is mapped over the output of {name}. {advice}")
            if count < 0:
                raise UserError(f"{name} cannot give {count} items. Give 0 or more.")


def key_of(name: str) -> TaskKey:
    indexed = re.fullmatch(r"(.+)\[(\d{1,9})\]", name)
    return TaskKey(indexed[1], int(indexed[2])) if indexed else TaskKey(name)


def names_in(subject: Subject, names: Iterable[str]) -> set[str]:
    """Puts a group's tasks in its place. With an index, those are its mapped tasks."""
    found = set()
    for name in names:
        task_id, index = key_of(name)
        for each in subject.tasks_named(task_id):
            if index == UNMAPPED or subject.tasks[each].expansion:
                found.add(str(TaskKey(each, index)))
    return found


def parse_choice(subject: Subject, decider: str, text: str) -> Choice:
    """Parses the value of --choose. For a branch, `true` is the id of a task and not a boolean."""
    if key_of(decider).task_id not in subject.branches and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if (whole := as_decided(subject, decider, (text,))) != (text,):
        return whole
    return as_decided(subject, decider, tuple(filter(None, map(str.strip, text.split(",")))))


def as_decided(subject: Subject, decider: str, choice: Choice) -> Choice:
    """Puts in the place of a person's options what their task makes of them. The id of a task stays what it is."""
    task_id = key_of(decider).task_id
    if isinstance(choice, bool):
        return choice
    if task_id in subject.approvals and choice in ((APPROVE,), (REJECT,)):
        return choice == (APPROVE,)
    if not (options := dict(subject.branches[task_id].options) if task_id in subject.branches else None):
        return choice
    return tuple(dict.fromkeys(name if name in options.values() else options.get(name, name) for name in choice))


def deciding(subject: Subject, decider: str, choice: Choice) -> str:
    """Completes a sentence that begins with the decider."""
    if key_of(decider).task_id in subject.approvals:
        return "is approved" if choice else "is rejected"
    return f"returns {shown(choice)}"


def shown(choice: Choice) -> str:
    """Writes the choice as the task's function would return it."""
    return repr(choice if isinstance(choice, bool) else choice[0] if len(choice) == 1 else list(choice))


def _require_task(subject: Subject, key: TaskKey) -> None:
    if not (task_ids := subject.tasks_named(key.task_id)):
        guess = did_you_mean(key.task_id, [*subject.tasks, *(each.group_id for each in subject.graph.groups)])
        raise UserError(f"{subject.graph.dag_id} has no task {key.task_id!r}.{guess}")
    if key.map_index != UNMAPPED and not any(subject.tasks[each].expansion for each in task_ids):
        raise UserError(f"{key.task_id} is not mapped. Leave out [{key.map_index}].")


def _require_choice(subject: Subject, task_id: str, choice: Choice) -> None:
    decides = subject.deciders.get(task_id)
    if decides is None:
        others = listing(list(subject.deciders), most=10)
        advice = f"Choose for {others}." if others else f"{subject.graph.dag_id} has none."
        raise UserError(f"{task_id} is not a branch or a short circuit. {advice}")
    if isinstance(decides, ShortCircuit):
        if not isinstance(choice, bool) and decides.is_approval:
            raise UserError(f"{task_id} is an approval. Choose {APPROVE} or {REJECT} for it.")
        if not isinstance(choice, bool):
            raise UserError(f"{task_id} is a short circuit. Choose true or false for it.")
        return
    children = subject.topology.downstream[task_id]
    advice = f"Choose among {listing(children, most=10)}." if children else "It has no downstream tasks."
    if isinstance(choice, bool):
        raise UserError(f"{task_id} is a branch, not a short circuit. {advice}")
    # A wrong name is simulated if the branch's code can return it. Any other is the user's typing mistake.
    returned = {name for result in decides.results for name in result.names}
    for name in subject.targets(task_id, choice).invalid:
        if name not in returned:
            raise UserError(f"{name!r} is not directly downstream of {task_id}.{did_you_mean(name, children)} {advice}")
