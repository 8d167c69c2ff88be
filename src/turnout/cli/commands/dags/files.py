"""`turnout dags list-import-errors`, `report` and `reserialize`."""

import sys
from datetime import timedelta
from pathlib import Path

import click

from turnout import settings
from turnout.cli import options
from turnout.cli.render import output
from turnout.operations.dags import lookup
from turnout.operations.workspace import Workspace
from turnout.store import dags as stored_dags


@click.command("list-import-errors")
@options.local
@options.output
@options.bundle
@options.source
def list_import_errors(local: bool, form: str, path: Path | None) -> None:
    """List the files that do not load. Exits with 1 if there are any."""
    with Workspace() as workspace:
        errors = lookup.import_errors(workspace, path, everything=local)
    rows = [{"bundle_name": source, "filepath": file, "error": error} for source, file, error in errors]
    output.show(output.in_dialect(rows), form)
    sys.exit(bool(errors))


@click.command()
@options.output
@options.bundle
@options.source
def report(form: str, path: Path | None) -> None:
    """Import every file, and list how long each took, the slowest first."""
    with Workspace() as workspace:
        # The home is made on first use, and its DAGs folder with it.
        settings.made_home()
        results = workspace.read([path] if path else [source.root for source in workspace.sources])
    output.note(*filter(None, (each.loaded.import_error for each in results)))
    rows = [
        {
            "file": each.file.path,
            "duration": timedelta(seconds=each.seconds),
            "dag_num": len(each.loaded.graphs),
            "task_num": sum(len(graph.tasks) for graph in each.loaded.graphs),
            "dags": sorted(graph.dag_id for graph in each.loaded.graphs),
        }
        for each in sorted(results, key=lambda each: each.seconds, reverse=True)
    ]
    output.show(rows, form)


@click.command()
@options.bundle
@options.accepted("-S", "--subdir")
def reserialize() -> None:
    """Import every file of the DAGs folder again, and store its DAGs."""
    with Workspace() as workspace:
        errors = lookup.import_errors(workspace, None, everything=True)
        stored = stored_dags.active(workspace.db)
    output.note(*(each.message for each in errors))
    output.note(f"DAGs stored: {len(stored):,}. Files that do not load: {len(errors):,}.")
