"""Simulated runs as tables: one run with its reasons, or every outcome of the branches side by side."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import click

from turnout.analysis import by_conf, summary
from turnout.analysis.scenario import Scenario, deciding
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Choice, Subject
from turnout.analysis.why import sentences
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.wording import brief
from turnout.core.previews.preview import Preview
from turnout.core.states import TaskState


def every_outcome(subject: Subject, scenario: Scenario, preview: Preview | None = None) -> Iterator[Simulation]:
    """Yields a run for each combination of choices by the deciders that run. All indexes of one choose alike."""
    open_scenarios = [scenario]
    while open_scenarios:
        run = Simulation(subject, open_scenarios.pop(), preview=preview or Preview())
        yield run
        settled = dict(run.scenario.choose)
        for decider, taken in defaults_in(run).items():
            others = [choice for choice in all_choices(subject, decider) if choice != taken]
            open_scenarios += [replace(scenario, choose=settled | {decider: choice}) for choice in reversed(others)]
            settled[decider] = taken


def defaults_in(run: Simulation) -> dict[str, Choice]:
    """The decisions that the scenario and the conf left open, in the order in which they were made."""
    given = {*run.scenario.choose, *(name for name, each in run.preview.forecasts.items() if each.choice is not None)}
    return {key.task_id: each for key, each in run.decisions.items() if given.isdisjoint([key.task_id, str(key)])}


def evidence_of(run: Simulation) -> Evidence:
    name = f"The simulated run of {run.subject.graph.dag_id}"
    return Evidence(run.subject.topology, name, run.state, run.reason, run.instances)


def as_data(run: Simulation, conf: Collection[str] | None = None) -> dict[str, object]:
    tasks = [
        {
            "task_id": each.task_id,
            "map_index": each.map_index,
            "state": each.state.public,
            "reason": each.reason and brief(each.reason),
        }
        for each in run.instances
    ]
    choices = {str(key): choice for key, choice in run.decisions.items()}
    data = {"state": run.state, "reason": run.reason and brief(run.reason), "choices": choices, "tasks": tasks}
    return {**data, **({} if conf is None else {"conf": by_conf.as_data(run, conf)})}


def table_of_one(run: Simulation, conf: Collection[str] | None = None, prefix: str = "") -> str:
    """`prefix` goes before a task's id in an option."""
    lines = [*summary.untimed(run.instances), "", sentences.of_run(evidence_of(run))]
    lines += () if conf is None else by_conf.lines(run, conf)
    if open_choices := [each for each in defaults_in(run) if len(all_choices(run.subject, each)) > 1]:
        lines.append(f"For other outcomes, pass --choose {prefix}{open_choices[0]}=...{'' if prefix else ' or --all'}.")
    return "\n".join(lines)


def table_of_all(runs: Sequence[Simulation]) -> str:
    numbers = [f"#{number}" for number in range(1, len(runs) + 1)]
    legend = [f"{number}  {_decisions(run)}" for number, run in zip(numbers, runs, strict=True)]
    rows = [
        ["", *numbers],
        *([task_id, *(_cell(run, task_id) for run in runs)] for task_id in runs[0].subject.tasks),
        ["(the run)", *(run.state.value for run in runs)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(_padded(*each) for each in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*legend, "", *lines])


def all_choices(subject: Subject, decider: str) -> list[Choice]:
    failing = [each.names for each in subject.bad_results(decider)] if decider in subject.branches else []
    return list(dict.fromkeys([*subject.choices(decider), *failing, *[False] * (decider in subject.approvals)]))


def _decisions(run: Simulation) -> str:
    made = [(str(key) if str(key) in run.scenario.choose else key.task_id, each) for key, each in run.decisions.items()]
    said = (f"{name} {deciding(run.subject, name, choice)}" for name, choice in dict(made).items())
    return ", ".join(said) or "nothing is decided"


def _cell(run: Simulation, task_id: str) -> str:
    counts = Counter(each.state for each in run.of(task_id))
    if len(counts) == 1:
        return next(iter(counts)).value
    return ", ".join(f"{counts[state]} {state}" for state in TaskState if counts[state])


def _padded(cell: str, width: int) -> str:
    return (click.style(cell, fg=summary.COLORS[cell]) if cell in summary.COLORS else cell) + " " * (width - len(cell))
