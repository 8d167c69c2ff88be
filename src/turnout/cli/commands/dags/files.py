"""`turnout dags list-import-errors`, `list-sources`, `report` and `reserialize`."""

import sys
from datetime import timedelta
from pathlib import Path

import click

from turnout import dag_sources, settings
from turnout.cli import options
from turnout.cli.render import output
from turnout.dag_sources import DagSource
from turnout.operations.dags import lookup, sources
from turnout.operations.workspace import Workspace
from turnout.store import dags as stored_dags


@click.command("list-import-errors")
@options.local
@options.output
@options.bundles
@options.source
def list_import_errors(local: bool, form: str, only: list[DagSource] | None, path: Path | None) -> None:
    """List the files that do not load. Exits with 1 if there are any."""
    with Workspace() as workspace:
        errors = lookup.import_errors(workspace, path, only, everything=local)
    rows = [{"bundle_name": each.source, "filepath": each.path, "error": each.message} for each in errors]
    output.show(output.in_dialect(rows), form)
    sys.exit(bool(errors))


@click.command("list-sources")
@options.output
def list_sources(form: str) -> None:
    """List the sources of DAGs, each with its state, its interpreter and its commit."""
    with Workspace() as workspace:
        lookup.refresh(workspace)
        found = sources.describe(workspace)
        output.note(*(warning for source in workspace.sources for warning in source.warnings))
    output.show([each._asdict() | {"fetched_at": output.when(each.fetched_at)} for each in found], form)


@click.command()
@options.output
@options.bundles
@options.source
def report(form: str, only: list[DagSource] | None, path: Path | None) -> None:
    """Import every file, and list how long each took, the slowest first."""
    with Workspace() as workspace:
        # The home is made on first use, and its DAGs folder with it.
        settings.made_home()
        paths, errors = ([path], {}) if path else sources.roots(workspace, only)
        results = workspace.read(paths)
    output.note(*errors.values(), *filter(None, (each.loaded.import_error for each in results)))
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
@options.bundles
@options.accepted("-S", "--subdir")
def reserialize(only: list[DagSource] | None) -> None:
    """Fetch each repository, import every file again, and store its DAGs."""
    with Workspace() as workspace:
        errors = lookup.import_errors(workspace, None, only, everything=True)
        stored = [dag for dag in stored_dags.active(workspace.db) if not only or dag_sources.named(dag.source, only)]
    output.note(*(each.message for each in errors))
    output.note(f"DAGs stored: {len(stored):,}. Files that do not load: {len(errors):,}.")
