"""The answer to "why?", as data and as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from turnout.core.graph import Location
from turnout.core.states import RunState, TaskKey, TaskState


@dataclass(frozen=True)
class Cause:
    """One sentence, about the run or about tasks that ended alike, with its own causes."""

    text: str
    # Empty for the run itself.
    tasks: tuple[TaskKey, ...] = ()
    # None if the sentence sums up tasks in several states.
    state: TaskState | RunState | None = None
    # Whether it is a root cause. If it is not and `causes` is empty, they are elsewhere in the explanation.
    is_root: bool = False
    where: Location | None = None
    # The text of the line at `where`, if that is in the DAG's own file.
    code: str | None = None
    causes: tuple["Cause", ...] = ()
    # The DAG and the run that it is about. There is no DAG in a simulation, nor for what the reader may not see.
    dag_id: str | None = None
    run_id: str | None = None
    # The text again, if it has names to link.
    sentence: "Sentence | None" = None

    @classmethod
    def of(cls, sentence: "Sentence", dag_id: str, run_id: str | None = None, **rest: Any) -> "Cause":
        return cls(str(sentence), dag_id=dag_id, run_id=run_id, sentence=sentence, **rest)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Cause"]]:
        yield depth, self
        for cause in self.causes:
            yield from cause.walk(depth + 1)

    def lines(self) -> Iterator[str]:
        for depth, cause in self.walk():
            yield "  " * depth + cause.text
            if cause.where and cause.code:
                yield f"{'  ' * depth}  {cause.where.line} | {cause.code}"

    def as_data(self) -> dict[str, object]:
        return {
            "text": self.text,
            "dag_id": self.dag_id,
            "run_id": self.run_id,
            "tasks": [key._asdict() for key in self.tasks],
            "state": self.state.public if isinstance(self.state, TaskState) else self.state,
            "is_root": self.is_root,
            "file": self.where and self.where.file,
            "line": self.where and self.where.line,
            "code": self.code,
            "causes": [cause.as_data() for cause in self.causes],
        }


@dataclass(frozen=True)
class Mention:
    """A name in a sentence, which a page links: of a DAG, a run of it, a task of that, or else of an asset."""

    text: str
    dag_id: str | None = None
    run_id: str | None = None
    task: TaskKey | None = None
    # As in the store: `uri:...` or `alias:...`.
    asset: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Sentence:
    parts: tuple[str | Mention, ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def dag_ids(self) -> list[str]:
        return [each.dag_id for each in self.parts if isinstance(each, Mention) and each.dag_id]

    def as_data(self) -> dict[str, object]:
        named = [each for each in self.parts if isinstance(each, Mention)]
        mentions = [vars(each) | {"task": each.task and each.task._asdict()} for each in named]
        return {"text": str(self), "mentions": mentions}


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...]
    # Each fix has been simulated, and gave the wanted outcome.
    fixes: tuple[str, ...] = ()
    # What else is holding the DAG up now.
    problems: tuple[str, ...] = ()
    # A sentence for each time that tries went on with other code.
    code_changes: tuple[str, ...] = ()
    # A sentence for each time at which a deadline was missed.
    missed_deadlines: tuple[str, ...] = ()
    # A sentence for each of the first mapped tasks in it that map_index_template has named.
    index_names: tuple[str, ...] = ()
    # What started the run, what its tasks started or wait for, and which assets the next run waits for.
    dependencies: tuple[Sentence, ...] = ()
    # What the DAG's next run waits for, when the question was about its latest.
    next_run: Cause | None = None

    def walk(self) -> Iterator[tuple[int, Cause]]:
        for cause in (*self.causes, *filter(None, [self.next_run])):
            yield from cause.walk()

    def is_own(self, cause: Cause) -> bool:
        """Whether it is about the run that was asked about."""
        return (cause.dag_id, cause.run_id) == (self.causes[0].dag_id, self.causes[0].run_id)

    @property
    def own_tasks(self) -> list[TaskKey]:
        return list(dict.fromkeys(key for _, cause in self.walk() if self.is_own(cause) for key in cause.tasks))

    @property
    def other_dependencies(self) -> list[Sentence]:
        """Those that no cause has stated."""
        said = [cause.text for _, cause in self.walk() if cause.sentence]
        return [each for each in self.dependencies if not any(text.startswith(str(each)) for text in said)]

    def as_data(self) -> dict[str, object]:
        causes = [cause.as_data() for cause in self.causes]
        more = {"fixes": self.fixes, "problems": self.problems, "code_changes": self.code_changes}
        more |= {"missed_deadlines": self.missed_deadlines, "index_names": self.index_names}
        lists = {name: list(each) for name, each in more.items()}
        dependencies = [each.as_data() for each in self.dependencies]
        next_run = self.next_run and self.next_run.as_data()
        return {"causes": causes, **lists, "dependencies": dependencies, "next_run": next_run, "text": str(self)}

    def __str__(self) -> str:
        lines = [*self.missed_deadlines, *(line for cause in self.causes for line in cause.lines())]
        lines += map(str, self.other_dependencies)
        lines += [*self.index_names, *self.code_changes, *(f"Fix: {fix}." for fix in self.fixes)]
        lines += self.next_run.lines() if self.next_run else ()
        return "\n".join([*lines, *(f"Problem: {problem}" for problem in self.problems)])
