"""`turnout variables ...`."""

import json
from pathlib import Path

import click

from turnout.cli import groups, options
from turnout.cli.render import exports, output
from turnout.core.errors import UserError
from turnout.core.values import MASK
from turnout.operations.actor import Actor
from turnout.operations.admin import variables as operations
from turnout.secrets import files
from turnout.secrets.files import VariableRecord
from turnout.store import variables as stored
from turnout.store.db.database import Database


@click.group(cls=groups.Verbose)
def variables() -> None:
    """Get, set, import and export Variables."""


@variables.command("list")
@click.option("--show-values", is_flag=True, help="Show the values too. Secrets among them are masked.")
@click.option("--hide-sensitive", is_flag=True, help="With --show-values, mask every value.")
@options.output
def list_variables(show_values: bool, hide_sensitive: bool, form: str) -> None:
    """List the Variables in the database."""
    with Database() as db:
        if show_values:
            shown = map(operations.redacted, operations.everything(db))
            rows = [{"key": each.key, "val": MASK if hide_sensitive else each.value} for each in shown]
        else:
            rows = [{"key": key} for key in stored.keys(db)]
    output.show(rows, form)


@variables.command()
@click.argument("key")
@click.option("-d", "--default", help="What to print if there is no such Variable.")
@click.option("-j", "--json", "is_json", is_flag=True, help="Parse the value as JSON.")
def get(key: str, default: str | None, is_json: bool) -> None:
    """Print a Variable as a task would get it, unmasked."""
    from turnout.operations.admin import secret_lookup

    value = secret_lookup.variable(key)
    if value is None and default is None:
        raise UserError(f"Variable {key} does not exist")
    try:
        click.echo(default if value is None else str(json.loads(value)) if is_json else value, color=True)
    except json.JSONDecodeError as error:
        raise UserError(f"The Variable {key} is not valid JSON: {error}.") from None


# Unknown options are let through so that a value may be a negative number.
@variables.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@click.option("-j", "--json", "as_json", is_flag=True, help="Store the text as a JSON string, in quotes.")
@click.option("--description")
def set_variable(key: str, value: str, as_json: bool, description: str | None) -> None:
    """Set a Variable."""
    record = VariableRecord(key, json.dumps(value) if as_json else value, description)
    with Database() as db:
        operations.put(Actor.command_line(), db, [record])
    click.echo(f"Variable {key} created")


@variables.command()
@click.argument("key")
def delete(key: str) -> None:
    """Delete a Variable."""
    with Database() as db:
        existed = operations.delete(Actor.command_line(), db, key)
    click.echo(f"Variable {key} deleted" if existed else f"Variable {key} does not exist")


@variables.command("import")
@exports.file
@click.option("-a", "--action-on-existing-key", type=click.Choice(["overwrite", "fail", "skip"]), default="overwrite")
def import_variables(file: Path, action_on_existing_key: operations.IfExists) -> None:
    """Set the Variables of a .json, .yaml or .env file: all of them or, if it has a fault, none."""
    records = files.read_variables(file).values()
    with Database() as db:
        skipped = operations.put(Actor.command_line(), db, records, action_on_existing_key)
    click.echo(f"{len(records) - len(skipped)} of {len(records)} variables successfully updated.")
    if skipped:
        click.echo(f"These exist, and were skipped: {', '.join(skipped)}")


@variables.command()
@exports.file
def export(file: Path) -> None:
    """Write all Variables, unmasked, to a JSON file, or to standard output with -."""
    with Database() as db:
        records = operations.everything(db)
    exports.write(operations.exported(records), file, f"{len(records)} variables successfully exported to {file}.")
