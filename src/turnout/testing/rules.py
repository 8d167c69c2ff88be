"""Rules that a team states about a DAG, and those of `turnout check`, proved over every choice and failure."""

from turnout.runner.ipc.script_protocol import Check, Prove
from turnout.runner.ipc.statements import Fact, Statement, Verb
from turnout.runner.script import backend
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.static_analysis.facts import facts_of
from turnout.testing.api import Source, ask, dag_of


def runs(task: str) -> Statement:
    """The task starts, however it ends. Of a group: one of its tasks does."""
    return _fact("runs", task)


def succeeds(task: str | None = None) -> Statement:
    """With no task, the run. Of a group: one of its tasks succeeds, and the others do too or are skipped."""
    return Fact("succeeds", None) if task is None else _fact("succeeds", task)


def fails(task: str | None = None) -> Statement:
    """The task ends as failed, which upstream_failed is not. With no task, the run. Of a group: one of its tasks."""
    return Fact("fails", None) if task is None else _fact("fails", task)


def skipped(task: str) -> Statement:
    """Of a group: all of its tasks are."""
    return _fact("skipped", task)


def always(dag: Source, statement: Statement, *, given: Statement | None = None) -> None:
    """Raises AssertionError, with the smallest counterexample, unless it is true in every run in which `given` is."""
    __tracebackhide__ = True
    if objection := _objection(dag, statement, given, is_always=True):
        raise AssertionError(objection)


def never(dag: Source, statement: Statement, *, given: Statement | None = None) -> None:
    """Raises AssertionError, with the smallest counterexample, if it is true in any run in which `given` is."""
    __tracebackhide__ = True
    if objection := _objection(dag, statement, given, is_always=False):
        raise AssertionError(objection)


def check(dag: Source, *, strict: bool = False) -> list[str]:
    """Raises AssertionError if `turnout check` finds errors or, with `strict`, warnings. Returns the other findings."""
    __tracebackhide__ = True
    dag = dag_of(dag)
    found: list[tuple[str, str]] = ask(Check(freeze(dag), facts_of(dag), backend.file_of(dag)))
    if failing := [text for severity, text in found if severity == "error" or (strict and severity == "warning")]:
        raise AssertionError("\n\n".join(failing))
    return [text for _, text in found]


def _objection(source: Source, statement: Statement, given: Statement | None, *, is_always: bool) -> str | None:
    for each in (statement, *([] if given is None else [given])):
        if not isinstance(each, Statement):
            raise TypeError(f'A rule takes a statement such as runs("load"), but was given {each!r}.')
    dag = dag_of(source)
    objection: str | None = ask(Prove(freeze(dag), facts_of(dag), dag.fileloc, statement, given, is_always))
    return objection


def _fact(verb: Verb, task: str) -> Statement:
    if not isinstance(task, str):
        raise TypeError(f"{verb}() takes the id of a task or a group, but was given {task!r}.")
    return Fact(verb, task)
