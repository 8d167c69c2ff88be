"""`turnout migrate plan`."""

import dataclasses
import json
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click

from turnout.cli.commands.migrate.common import ProgressLines, installation_options
from turnout.core.errors import listing
from turnout.core.records import iso
from turnout.core.timetables import Plan
from turnout.operations.migrate import installation
from turnout.operations.migrate import plan as operation
from turnout.operations.migrate.comparison import ComparedDag, Result
from turnout.operations.migrate.findings import Finding, Kind
from turnout.operations.migrate.plan import MigrationPlan

_HEADINGS = {
    Kind.IMPORT_ERROR: "Files that do not load",
    Kind.PLUGIN_ERROR: "Plugins that do not load",
    Kind.MISSING_DAG: "DAGs that only Airflow has",
    Kind.DIFFERENT_GRAPH: "DAGs whose tasks differ",
    Kind.DIFFERENT_NEXT_RUN: "DAGs whose next run differs",
    Kind.UNAVAILABLE_NAME: "Names that can be imported, but not used",
    Kind.BAD_BRANCH_TARGET: "Branches that would fail",
    Kind.IMPERSONATION: "Users that tasks cannot run as here",
    Kind.IGNORED_SETTING: "Settings that are not acted on",
    Kind.IGNORED_ARGUMENT: "Arguments that are not acted on",
    Kind.UNUSED_PLUGIN_PART: "Parts of plugins that are not acted on",
    Kind.SETTING_NOT_COPIED: "Settings that are not copied",
    Kind.LEFT_BEHIND: "What an import would leave",
    Kind.FAILS_IN_AIRFLOW: "Files that do not load in Airflow either",
    Kind.NOT_COMPARED: "DAGs that could not be compared",
}
# These can have a finding for each DAG, so only the commonest are shown.
_SHORTENED = (
    *(Kind.IMPORT_ERROR, Kind.PLUGIN_ERROR, Kind.FAILS_IN_AIRFLOW, Kind.MISSING_DAG),
    *(Kind.DIFFERENT_GRAPH, Kind.DIFFERENT_NEXT_RUN, Kind.BAD_BRANCH_TARGET),
)
_MOST_SHOWN = 4
_RESULTS = {
    Result.SAME: "with the same tasks, edges, rules and next run",
    Result.DIFFERENT: "different",
    Result.MISSING: "missing",
    Result.NOT_COMPARED: "not compared",
}


@click.command()
@installation_options
def plan(home: Path | None, python: str | None, as_json: bool) -> None:
    """Say whether an Airflow installation can move, and what to do first.

    It imports the DAG files, runs no task and changes nothing. Exits with 1 if something would break.
    """
    with ProgressLines() as progress:
        progress("Reading Airflow's settings", 0, 0)
        with installation.opened(home, python) as airflow:
            made = operation.make(airflow, progress)
    if as_json:
        about = {"version": airflow.version, "home": str(airflow.home), "database": airflow.database}
        click.echo(json.dumps({"airflow": about, **_as_data(made)}))
    else:
        click.echo(f"Airflow {airflow.version} in {airflow.home}")
        click.echo("\n".join(page(made)))
    sys.exit(0 if made.can_move else 1)


def page(made: MigrationPlan) -> Iterator[str]:
    results = Counter(dag.result for dag in made.dags)
    yield f"Files: {sum(not file.error for file in made.files):,} of {len(made.files):,} load."
    yield f"DAGs: {', '.join(f'{results[it]:,} {words}' for it, words in _RESULTS.items() if results[it]) or 'none'}."
    for (breaks, kind), findings in groupby(made.findings, lambda each: (each.breaks, each.kind)):
        label = click.style("breaks" if breaks else "note", fg="red" if breaks else "cyan", bold=True)
        yield f"\n{label}: {_HEADINGS[kind]}"
        yield from _lines(list(findings), _MOST_SHOWN if kind in _SHORTENED else None)
    if made.can_move:
        yield "\nNothing was found that would break. Next: turnout migrate verify"
    else:
        yield "\nSomething would break. See to what is marked `breaks`, and plan again."


def _lines(findings: list[Finding], most: int | None) -> Iterator[str]:
    shown, rest = findings[:most], findings[len(findings[:most]) :]
    by_advice: dict[str, list[Finding]] = {}
    for finding in shown:
        by_advice.setdefault(finding.advice, []).append(finding)
    for advice, alike in by_advice.items():
        for each in alike:
            yield _wrapped(f"{each.message.rstrip('.')}: {listing(each.names)}" if each.names else each.message, "  ")
        if advice:
            yield _wrapped(advice, "    -> ")
    if rest:
        names = sorted({name for each in rest for name in each.names})
        yield _wrapped(f"--json has {len(rest):,} more of these, for {listing(names)}.", "  ")


def _wrapped(text: str, indent: str) -> str:
    width, hanging = max(shutil.get_terminal_size((120, 0)).columns, 60), " " * max(len(indent), 4)
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def _as_data(made: MigrationPlan) -> dict[str, object]:
    return {
        "can_move": made.can_move,
        "findings": list(map(dataclasses.asdict, made.findings)),
        "files": [file._asdict() for file in made.files],
        "dags": list(map(_dag_as_data, made.dags)),
    }


def _dag_as_data(dag: ComparedDag) -> dict[str, object]:
    next_run = dag.next_run and {
        "airflow": _run_as_data(dag.next_run.theirs),
        "turnout": _run_as_data(dag.next_run.ours),
        "agrees": dag.next_run.agrees,
    }
    return vars(dag) | {"differences": [each._asdict() for each in dag.differences], "next_run": next_run}


def _run_as_data(run: Plan | None) -> dict[str, str] | None:
    if not run:
        return None
    start, end = map(iso, run.interval)
    return {"data_interval_start": start, "data_interval_end": end, "run_after": iso(run.run_after)}
