"""`turnout dags details`, `show` and `state`."""

import json
from pathlib import Path

import click
from msgspec import structs

from turnout.analysis import diagrams
from turnout.cli import options
from turnout.cli.render import exports, output
from turnout.operations.dags import dag_details, lookup
from turnout.operations.workspace import Workspace


@click.command()
@click.argument("dag_id")
@options.output
def details(dag_id: str, form: str) -> None:
    """Show a DAG's schedule, limits, file and next run."""
    with Workspace() as workspace:
        fields = structs.asdict(dag_details.describe(workspace.db, lookup.find_dag(workspace, dag_id)))
    output.show_one(fields, form)


@click.command()
@click.argument("dag_id")
@click.option("-s", "--save", type=click.Path(path_type=Path), help="Save it as .dot, or drawn by Graphviz.")
@options.bundle
@options.source
def show(dag_id: str, save: Path | None, path: Path | None) -> None:
    """Print a DAG's graph as DOT."""
    with Workspace() as workspace:
        definition = lookup.find_definition(workspace, dag_id, path)
    output.note_old_version(definition.error)
    dot = diagrams.as_dot(definition.graph)
    if save:
        exports.save_drawing(dot, save)
    else:
        click.echo(dot)


@click.command()
@click.argument("dag_id")
@click.argument("run_name", metavar="RUN")
@options.accepted("-S", "--subdir")
def state(dag_id: str, run_name: str) -> None:
    """Print a run's state, and its conf if it has one."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
    conf = json.loads(run.conf)
    click.echo(f"{run.state}, {json.dumps(conf)}" if conf else run.state)
    output.note_hidden_failures([run])
