"""bad-branch-target: a branch returns a name that it cannot follow."""

import difflib
from collections.abc import Iterator
from dataclasses import replace

from turnout.analysis import fixes
from turnout.analysis.checks.context import CheckContext
from turnout.analysis.checks.finding import Code, Finding, Severity
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core.errors import listing
from turnout.core.facts import Returned
from turnout.core.states import TaskState


def bad_targets(context: CheckContext) -> Iterator[Finding]:
    subject = context.subject
    results = [(branch, result) for branch, each in subject.branches.items() for result in each.results]
    # A function that serves several branches may have a `return` for each.
    usable = {(result.where, result.names) for branch, result in results if not _wrong_names(subject, branch, result)}
    for branch, result in results:
        if result.where and (result.where, result.names) in usable:
            continue
        wrong = {name: _diagnose(subject, branch, name) for name in _wrong_names(subject, branch, result)}
        if wrong and (not result.may_be_dead or any(meant for _, meant in wrong.values())):
            yield _finding(context, branch, result, wrong)


def refused_only_here(subject: Subject) -> Iterator[tuple[str, list[str]]]:
    """Each branch, with the tasks that it can name which Airflow would accept and Turnout would not."""
    for branch, each in subject.branches.items():
        named = {name for result in each.results if not result.may_be_dead for name in result.names}
        if refused := subject.targets(branch, sorted(named & subject.tasks.keys())).invalid:
            yield branch, list(refused)


def _wrong_names(subject: Subject, branch: str, result: Returned) -> list[str]:
    children = set(subject.topology.downstream[branch])
    named = {name: subject.facts.group_roots.get(name, (name,)) for name in result.names}
    return [name for name, tasks in named.items() if tasks and children.isdisjoint(tasks)]


def _diagnose(subject: Subject, branch: str, name: str) -> tuple[str, str | None]:
    """What is wrong with the name, and the one that was probably meant."""
    children = subject.topology.downstream[branch]
    groups = [group for group, roots in subject.facts.group_roots.items() if not set(roots).isdisjoint(children)]
    if prefixed := [each for each in [*children, *groups] if each.endswith(f".{name}")]:
        return "lacks the prefix of its task group", prefixed[0]
    if name in subject.tasks or name in subject.facts.group_roots:
        above = subject.topology.ancestors(subject.facts.group_roots.get(name, (name,)))
        return "is not directly downstream of it", next((child for child in children if child in above), None)
    close = difflib.get_close_matches(name, [*children, *groups], n=1, cutoff=0.75)
    return "is not a task of this DAG", next(iter(close), None)


def _finding(context: CheckContext, branch: str, result: Returned, wrong: dict[str, tuple[str, str | None]]) -> Finding:
    subject, prover, children = context.subject, context.prover, context.topology.downstream[branch]
    reaching = prover.scenario([prover.as_read, prover.tasks[branch].runs], [branch], wanted=[prover.no_race])
    faults = ", and ".join(f"{name!r}, which {fault}" for name, (fault, _) in wrong.items())
    fails = bool(subject.targets(branch, result.names).invalid)
    options = subject.branches[branch].options
    message = f"{branch} {'has an option for' if options else 'can return'} {faults}. " + (
        "The branch then fails." if fails else "The branch then skips every task that it was meant to choose from."
    )
    message += f" Its choices are {listing(list(map(repr, children)), most=8)}." if children else ""
    scenario, fix = None, None if children else f"put the tasks to choose from after {fixes.named(subject, branch)}"
    if reaching:
        others = tuple(each for each in reaching.fail if each != branch)
        scenario = replace(reaching, choose={**reaching.choose, branch: result.names}, fail=others)
        if not Simulation(subject, scenario, [branch]).ran(branch):
            scenario = None
    if scenario and children:
        meant = {name: guess or children[0] for name, (_, guess) in wrong.items()}
        is_mapped = any(option != target for option, target in options if target in wrong)
        verb = "in its options_mapping, write" if is_mapped else "in its options, write" if options else "return"
        text = f"{verb} " + listing([f"{new!r} in place of {old!r}" for old, new in meant.items()])
        if not all(guess for _, guess in wrong.values()):
            text = f"{verb} one of its choices, such as {children[0]!r}"
        candidate = fixes.choice(subject, scenario, branch, tuple(meant.get(name, name) for name in result.names), text)
        fix = fixes.first_that_works([candidate], lambda run: run.states(branch) == {TaskState.SUCCESS}, [branch])
    unexplained = [] if branch in context.never_runs else [each for each in children if each not in context.explained]
    stranded = [child for child in unexplained if child in context.never_runs]
    return Finding(
        Code.BAD_BRANCH_TARGET,
        Severity.ERROR if fails else Severity.WARNING,
        branch,
        message,
        result.where or subject.tasks[branch].defined_at,
        scenario,
        fix=fix,
        takes_along=(*stranded, *context.also_stopped(stranded)),
    )
