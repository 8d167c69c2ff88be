"""`turnout graph`."""

import json
import sys
from pathlib import Path

import click

from turnout.analysis import diagrams
from turnout.analysis.drawing import svg
from turnout.cli import options
from turnout.cli.render import output
from turnout.core.graph import choose_graph
from turnout.operations.workspace import Workspace

_DRAWINGS = {"text": diagrams.as_text, "dot": diagrams.as_dot, "mermaid": diagrams.as_mermaid, "svg": svg.as_file}


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--dag", "dag_id", metavar="ID", help="Only this DAG.")
@click.option("--format", "form", type=click.Choice([*_DRAWINGS, "json"]), default="text")
def graph(path: Path, dag_id: str | None, form: str) -> None:
    """Show the tasks and dependencies of the DAGs in a file or folder.

    Exits with 2 if a file does not load, after showing those that do.
    """
    with options.exit_on_user_error(2):
        with Workspace() as workspace:
            results = workspace.read([path])
        graphs = [graph for result in results for graph in result.loaded.graphs]
        errors = [error for result in results if (error := result.loaded.import_error)]
        output.note(*errors)
        # An SVG file holds one picture.
        if dag_id or not (graphs or errors) or (form == "svg" and graphs):
            graphs = [choose_graph(graphs, dag_id, str(path))]
    if form == "json":
        click.echo(json.dumps([diagrams.as_data(graph) for graph in graphs]))
    elif graphs:
        click.echo("\n\n".join(map(_DRAWINGS[form], graphs)))
    sys.exit(2 if errors else 0)
