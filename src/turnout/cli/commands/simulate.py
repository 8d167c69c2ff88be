"""`turnout simulate`."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from turnout import dag_folder
from turnout.analysis import outcomes
from turnout.analysis.scenario import Scenario, parse_choice
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import listing
from turnout.operations.dags import loader
from turnout.operations.workspace import Workspace

# The number of outcomes multiplies with each branch. A person can read fewer than a program can.
_MOST_COLUMNS, _MOST_IN_JSON = 16, 1024


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"Write {option.metavar}, not {text!r}.")
    return {name: value for name, _, value in (text.partition("=") for text in given)}


def _counts(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    return {name: click.INT(count, option, context) for name, count in _pairs(context, option, given).items()}


def _repeatable(name: str, metavar: str, text: str, **more: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(name, metavar=metavar, multiple=True, help=text, **more)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dag", "dag_id", metavar="ID", help="Which DAG, if the file has several.")
@_repeatable("--choose", "BRANCH=A,B", "What a branch returns; true or false for a short circuit.", callback=_pairs)
@_repeatable("--fail", "TASK", "This task fails, on its last try.")
@_repeatable("--skip", "TASK", "This task skips itself.")
@_repeatable("--slow", "TASK", "This task starts only when no other can go on.")
@_repeatable("--items", "TASK=N", "It gives N items to map over. By default, 2.", callback=_counts)
@click.option("--all", "every", is_flag=True, help="Show every outcome of the branches that --choose leaves open.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def simulate(
    file: Path,
    dag_id: str | None,
    choose: dict[str, str],
    fail: tuple[str, ...],
    skip: tuple[str, ...],
    slow: tuple[str, ...],
    items: dict[str, int],
    every: bool,
    as_json: bool,
) -> None:
    """Show how every task would end, and why, without running any.

    Tasks that are not named succeed. Options can be repeated, and TASK[2] names one index of a mapped task.
    Exits with 0 however the run would end, and with 2 if it cannot be simulated.
    """
    with options.exit_on_user_error(2):
        with Workspace(inspect=True) as workspace:
            process = loader.begin_loading(workspace, dag_folder.read_named(file))
            graph = loader.finish_loading(workspace, process, dag_id)
        assert process.loaded
        subject = Subject.among(process.loaded.facts, graph)
        choices = {name: parse_choice(subject, name, text) for name, text in choose.items()}
        scenario = Scenario(choices, fail, skip, slow, items)
        run = Simulation.validated(subject, scenario)
    if not every:
        text = json.dumps({"dag_id": graph.dag_id} | outcomes.as_data(run)) if as_json else outcomes.table_of_one(run)
        return click.echo(text)
    found = outcomes.every_outcome(subject, scenario)
    runs = list(itertools.islice(found, _MOST_IN_JSON if as_json else _MOST_COLUMNS))
    is_complete = next(found, None) is None
    if as_json:
        listed = [outcomes.as_data(run) for run in runs]
        click.echo(json.dumps({"dag_id": graph.dag_id, "outcomes": listed, "is_complete": is_complete}))
    else:
        click.echo(outcomes.table_of_all(runs))
    if not is_complete:
        output.note(f"These are the first {len(runs):,} outcomes. To see others, settle some branches with --choose.")
    if unread := [task_id for task_id, branch in subject.branches.items() if not branch.is_complete]:
        output.note(f"What {listing(unread)} can return cannot be read from the code, so this takes one arm at a time.")
    return None
