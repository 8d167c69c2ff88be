"""`turnout simulate`."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from turnout import dag_folder
from turnout.analysis import by_conf, outcomes
from turnout.analysis.linked_runs import report
from turnout.analysis.linked_runs.linked_dags import LinkedDags
from turnout.analysis.linked_runs.playing import Conf, LinkedRuns
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import UserError, listing
from turnout.core.graph import choose_graph
from turnout.core.previews.preview import Preview
from turnout.core.records import DagFile
from turnout.operations.dags import loader, previews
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
@click.option(
    "--dag",
    "dag_id",
    metavar="ID",
    help="Begin with a run of this DAG. By default, with every DAG that no other starts.",
)
@_repeatable("--choose", "BRANCH=A,B", "What a branch returns; true or false for a short circuit.", callback=_pairs)
@_repeatable("--fail", "TASK", "This task fails, on its last try.")
@_repeatable("--skip", "TASK", "This task skips itself.")
@_repeatable("--slow", "TASK", "This task starts only when no other can go on.")
@_repeatable("--items", "TASK=N", "It gives N items to map over. By default, 2.", callback=_counts)
@options.conf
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
    conf: Conf,
    every: bool,
    as_json: bool,
) -> None:
    """Show how every task would end, and why, without running any.

    FILE may be a folder. Tasks that are not named succeed. Options can be repeated. TASK[2] names one index of a
    mapped task, DAG:TASK a task of another DAG, and a task group stands for its tasks.
    Exits with 0 however the run would end, and with 2 if it cannot be simulated.
    """
    with options.exit_on_user_error(2), Workspace(inspect=True) as workspace:
        project, files, first = _load(workspace, file, dag_id)

        def preview_of(dag_id: str, conf: Conf) -> Preview:
            return previews.ask(workspace, project.subjects[dag_id].graph, files[dag_id], conf)

        scenarios = project.scenarios(Scenario({}, fail, skip, slow, items), choose, first)
        dag_ids, started = project.around(first)
        if first and (apart := [each for each in scenarios if each not in dag_ids]):
            raise UserError(f"A run of {first} does not bear on {listing(apart)}. To simulate all, leave out --dag.")
        if every and (not first or scenarios.keys() - {first}):
            raise UserError("--all shows the outcomes of one DAG. Choose it with --dag, and name only its tasks.")
        if not first or (len(dag_ids) > 1 and not every):
            confs = {each: conf if first in (None, each) else None for each in started}
            return _show_linked(LinkedRuns(project, scenarios, preview_of, confs), dag_ids, first, as_json)
        preview = Preview() if conf is None else preview_of(first, conf)
        run = Simulation.validated(project.subjects[first], scenarios.get(first, Scenario()), preview)
    if every:
        _show_all(run, conf, as_json)
        if others := dag_ids[1:]:
            output.note(f"With --all, its links to {listing(others)} are not followed.")
    elif as_json:
        click.echo(json.dumps({"dag_id": first} | outcomes.as_data(run, conf)))
    else:
        click.echo(outcomes.table_of_one(run, conf))
    return None


def _load(workspace: Workspace, path: Path, dag_id: str | None) -> tuple[LinkedDags, dict[str, DagFile], str | None]:
    """Also returns the file of each DAG, and the DAG to begin with if it is named or is the only one."""
    if path.is_dir():
        loads = [(each.file, each.loaded) for each in workspace.read([path])]
        output.note(*(f"This is left out: {error}" for _, loaded in loads if (error := loaded.import_error)))
    else:
        process = loader.begin_loading(workspace, dag_folder.read_named(path))
        loads = [(process.file, loader.loaded_by(workspace, process, dag_id))]
    graphs = [graph for _, loaded in loads for graph in loaded.graphs]
    is_one = dag_id is not None or sum(not each.parent for each in graphs) < 2
    first = choose_graph(graphs, dag_id, str(path)).dag_id if is_one else None
    subjects: list[Subject] = []
    files: dict[str, DagFile] = {}
    for file, loaded in loads:
        for graph in (each for each in loaded.graphs if not each.parent or each.dag_id == first):
            if (earlier := files.setdefault(graph.dag_id, file)) is file:
                subjects.append(Subject.among(loaded.facts, graph))
            else:
                output.note(f"{graph.dag_id} is taken from {earlier.path}, although {file.path} defines it too.")
    return LinkedDags(subjects), files, first


def _show_linked(played: LinkedRuns, dag_ids: list[str], first: str | None, as_json: bool) -> None:
    if as_json:
        of_first = outcomes.as_data(played.runs[0], played.runs[0].conf) if first else {}
        click.echo(json.dumps({"dag_id": first} | of_first | report.as_data(played, dag_ids)))
    else:
        click.echo(report.as_text(played, dag_ids))
    output.note(*report.assumptions(played))


def _show_all(first: Simulation, conf: Conf, as_json: bool) -> None:
    subject = first.subject
    found = outcomes.every_outcome(subject, first.scenario, first.preview)
    runs = list(itertools.islice(found, _MOST_IN_JSON if as_json else _MOST_COLUMNS))
    is_complete = next(found, None) is None
    if as_json:
        listed = [outcomes.as_data(run, conf) for run in runs]
        click.echo(json.dumps({"dag_id": subject.graph.dag_id, "outcomes": listed, "is_complete": is_complete}))
    else:
        click.echo(outcomes.table_of_all(runs))
        output.note(*(() if conf is None else by_conf.lines(first, conf)))
    if not is_complete:
        output.note(f"These are the first {len(runs):,} outcomes. To see others, settle some branches with --choose.")
    if unread := [task_id for task_id, branch in subject.branches.items() if not branch.is_complete]:
        output.note(f"What {listing(unread)} can return cannot be read from the code, so this takes one arm at a time.")
