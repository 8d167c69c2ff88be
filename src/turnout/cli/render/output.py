"""Rows of data, in the four forms that Airflow's commands have. Only data goes to standard output."""

import json
from collections.abc import Mapping, Sequence

import click
from msgspec import Struct, structs

from turnout import settings
from turnout.analysis import summary
from turnout.core.errors import UserError
from turnout.core.records import RunRecord, date_of, iso

Row = Mapping[str, object]

_NOT_IN_AIRFLOW_2 = ("bundle_name", "bundle_version", "run_after")


def show(rows: Sequence[Row], form: str) -> None:
    data = [_as_text(row) for row in rows]
    if form == "json":
        click.echo(json.dumps(data))
    elif form == "yaml":
        import yaml

        click.echo(yaml.safe_dump(data), nl=False)
    elif not rows:
        click.echo("No data found")
    else:
        cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
        click.echo("\n".join(_table(cells) if form == "table" else _padded(cells, "  ")))


def show_one(fields: Row, form: str) -> None:
    """A table has a line for each field."""
    as_table = [{"property_name": name, "property_value": value} for name, value in fields.items()]
    show(as_table if form in ("table", "plain") else [fields], form)


def in_dialect(rows: Sequence[Row], dialect: int | None = None) -> Sequence[Row]:
    """Replaces Airflow 3's columns with Airflow 2's, if the dialect is 2."""
    if (dialect or settings.integer("turnout", "dialect")) != 2:
        return rows
    renamed = {"logical_date": "execution_date"}
    return [{renamed.get(name, name): row[name] for name in row if name not in _NOT_IN_AIRFLOW_2} for row in rows]


def triggered(run: RunRecord) -> Row:
    return {
        "conf": json.loads(run.conf),
        "dag_id": run.dag_id,
        "dag_run_id": run.run_id,
        "data_interval_start": date_of(run.interval_start),
        "data_interval_end": date_of(run.interval_end),
        "end_date": date_of(run.ended_at),
        "last_scheduling_decision": None,
        "logical_date": date_of(run.logical_date),
        "run_type": run.run_type,
        "start_date": date_of(run.started_at),
        "state": run.state,
        "triggering_user_name": run.user,
    }


def note(*messages: str) -> None:
    for message in messages:
        click.echo(message, err=True)


def note_more(shown: int, total: int) -> None:
    if total > shown:
        note(f"These are the latest {shown:,} of {total:,}. For more, pass --limit.")


def confirm(question: str) -> None:
    """Returns only if the answer is yes."""
    try:
        click.confirm(question, abort=True, err=True)
    except click.Abort:
        raise UserError("Nothing was changed. To go ahead without being asked, pass -y.") from None


def note_old_version(error: str | None) -> None:
    if error:
        note(f"{error}\nThis is the last version that loaded.")


def note_hidden_failures(runs: Sequence[RunRecord], most: int = 10) -> None:
    notes = [f"{run.run_id} is a success although {why}." for run in runs if (why := summary.hidden_failures(run))]
    note(*notes[:most])
    if len(notes) > most:
        note(f"The same goes for {len(notes) - most:,} more.")


def when(timestamp: float | None) -> str:
    return "" if timestamp is None else iso(timestamp)


def _as_text(value: object) -> object:
    """Scripts written for Airflow expect every scalar as a string."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(each) for each in value]
    if isinstance(value, Struct):
        return _as_text(structs.asdict(value))
    return None if value is None else str(value)


def _cell(value: object) -> str:
    text = ",".join(map(_cell, value)) if isinstance(value, list | tuple) else str(_as_text(value))
    return " ".join(text.splitlines())


def _padded(cells: list[list[str]], separator: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [separator.join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells]


def _table(cells: list[list[str]]) -> list[str]:
    header, *rows = _padded(cells, " | ")
    return [header, "+".join("=" * len(column) for column in header.split("|")), *rows, " " * len(header)]
