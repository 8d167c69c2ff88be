"""`turnout migrate verify`."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from turnout.cli.commands.migrate.common import ProgressLines, counted, dag_ids_option, installation_options
from turnout.core.errors import listing
from turnout.operations.migrate import installation
from turnout.operations.migrate import verify as verification
from turnout.operations.migrate.verify import Cause, Disagreement, Verification

_HEADINGS = {
    Cause.TRUE_DIFFERENCE: "Turnout would have done otherwise",
    Cause.DAG_CHANGED: "The DAG has changed since",
    Cause.CLEARED_OR_MARKED: "Someone cleared or marked them",
    Cause.TIMING: "A state depends on the order in which tasks end",
}
_MOST_EXPLANATIONS = 15


@click.command()
@installation_options
@dag_ids_option
def verify(home: Path | None, python: str | None, as_json: bool, dag_ids: tuple[str, ...]) -> None:
    """Replay Airflow's recorded runs, and say whether Turnout reaches the same states.

    No task runs, and nothing is changed. It exits with 1 if there is a true difference.
    """
    with ProgressLines() as progress, installation.opened(home, python) as airflow:
        found = verification.verify(airflow, dag_ids, progress)
    click.echo(json.dumps(_as_json(found)) if as_json else "\n".join(_lines(found)))
    sys.exit(any(each.cause is Cause.TRUE_DIFFERENCE for each in found.disagreements))


def _as_json(found: Verification) -> dict[str, object]:
    causes = Counter(each.cause for each in found.disagreements)
    return {
        "replayed": found.agree + len(found.disagreements),
        "agree": found.agree,
        "causes": {cause: causes[cause] for cause in _HEADINGS},
        "disagreements": [each._asdict() for each in found.disagreements],
        "not_replayed": {
            "unfinished": found.unfinished,
            "without_tasks": found.without_tasks,
            "without_dag": found.without_dag,
            "not_loaded": found.not_loaded,
        },
    }


def _lines(found: Verification) -> Iterator[str]:
    yield f"{found.agree:,} of {counted(found.agree + len(found.disagreements), 'runs')} agree."
    for cause, heading in _HEADINGS.items():
        if runs := [each for each in found.disagreements if each.cause is cause]:
            yield click.style(f"\n{heading}: {counted(len(runs), 'runs')}", bold=True)
            yield from _explanations(runs, None if cause is Cause.TRUE_DIFFERENCE else _MOST_EXPLANATIONS)
    skipped = {
        "they have not ended": found.unfinished,
        "Airflow has none of their task instances": found.without_tasks,
        "their DAGs have no file": found.without_dag,
        "their DAGs do not load here (see `migrate plan`)": found.not_loaded,
    }
    for why, by_dag in skipped.items():
        if by_dag:
            yield f"\nNot replayed, since {why}: {counted(by_dag.total(), 'runs')} of {listing(list(by_dag), most=8)}."
    causes = Counter(each.cause for each in found.disagreements)
    if found.agree and not causes[Cause.TRUE_DIFFERENCE]:
        is_partial = causes[Cause.DAG_CHANGED] or found.not_loaded
        yield f"\nThere is no true difference{' in the runs that could be judged' if is_partial else ''}."


def _explanations(runs: list[Disagreement], most: int | None) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in runs:
        alike[each.dag_id, each.explanation].append(each.run_id)
    for (dag_id, explanation), run_ids in (shown := list(alike.items())[:most]):
        yield f"  {dag_id}, {listing(run_ids[::-1], most=2)}\n    {explanation}"
    if rest := len(runs) - sum(len(run_ids) for _, run_ids in shown):
        yield f"  And {rest:,} more. --json has each."
