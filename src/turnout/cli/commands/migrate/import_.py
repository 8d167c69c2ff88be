"""`turnout migrate import`."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from turnout.cli.commands.migrate.common import ProgressLines, counted, dag_ids_option, installation_options
from turnout.core.errors import listing
from turnout.operations.migrate import importing, installation
from turnout.operations.migrate.importing import Outcome

_BROUGHT = (
    *("runs", "task instances", "XComs", "notes", "asset events", "pending asset updates"),
    *("connections", "Variables", "pools", "users"),
)


@click.command("import")
@installation_options
@dag_ids_option
def import_(home: Path | None, python: str | None, as_json: bool, dag_ids: tuple[str, ...]) -> None:
    """Bring Airflow's history, connections, Variables, pools, users and settings into Turnout's home.

    The DAGs arrive paused. Run it again for what is new, or to go on after an interruption.
    """
    with ProgressLines() as progress, installation.opened(home, python) as airflow:
        outcome = importing.run(airflow, dag_ids, progress)
    if as_json:
        click.echo(json.dumps(_as_json(outcome)))
    else:
        click.echo(f"From Airflow {airflow.version} in {airflow.home}, and {airflow.database}")
        click.echo("\n".join([*_what_came(outcome), *_what_stayed(outcome), *_what_is_next(outcome)]))


def _as_json(outcome: Outcome) -> dict[str, object]:
    return {
        "imported": {what.lower().replace(" ", "_"): outcome.report.brought[what] for what in _BROUGHT},
        "left": [asdict(each) for each in outcome.report.left.values()],
        "settings_file": outcome.settings_file,
        "settings_written": [f"{section}.{key}" for section, key in outcome.written],
        "settings_not_copied": [each._asdict() for each in outcome.not_copied],
        "variables_to_unset": outcome.colliding_variables,
        "variables_to_keep": outcome.secret_variables,
        "remarks": outcome.report.remarks,
        "dags": outcome.dag_ids,
        "unpaused_in_airflow": outcome.unpaused_in_airflow,
        "not_loaded": outcome.not_loaded,
        "linked": outcome.linked,
    }


def _what_came(outcome: Outcome) -> Iterator[str]:
    brought = [counted(count, what) for what in _BROUGHT if (count := outcome.report.brought[what])]
    yield f"Imported {listing(brought, most=len(brought))}." if brought else "There was nothing new."
    if names := [f"[{section}] {key}" for section, key in outcome.written]:
        yield f"Wrote {listing(names, most=12)} to {outcome.settings_file}."
    yield from outcome.report.remarks


def _what_stayed(outcome: Outcome) -> Iterator[str]:
    if outcome.report.left or outcome.not_copied:
        yield click.style("\nLeft in Airflow", bold=True)
    for left in outcome.report.left.values():
        yield f"  {counted(left.count, left.what)}: {left.why}"
        if left.names:
            yield f"    {listing(left.names, most=10)}"
    for section, key, instead in outcome.not_copied:
        yield f"  [{section}] {key}: Turnout {instead}."


def _what_is_next(outcome: Outcome) -> Iterator[str]:
    yield click.style("\nNext", bold=True)
    if names := outcome.colliding_variables:
        yield "  Turnout would take these variables of Airflow's for its own. Wherever you start it, first:"
        yield f"    {shlex.join(['unset', *names])}"
    if names := outcome.secret_variables:
        yield f"  These may be secrets, and are not written to a file. Go on exporting: {' '.join(names)}"
    if outcome.not_loaded:
        yield f"  No file here defines {listing(outcome.not_loaded, most=10)}. See: turnout dags list-import-errors"
    if outcome.linked:
        yield "  These DAGs must move together with the ones that you named, and have not been imported:"
        yield from (f"    {dag_id}: {how}" for dag_id, how in outcome.linked.items())
    if running := outcome.unpaused_in_airflow:
        yield f"  Airflow still schedules {listing(running, most=10)}. Pause them there, and import once more."
    yield "  A DAG arrives paused. Unpause those that wait for assets first: turnout dags unpause DAG_ID"
