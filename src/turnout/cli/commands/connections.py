"""`turnout connections ...`."""

from pathlib import Path

import click

from turnout.cli import groups, options
from turnout.cli.render import exports, output
from turnout.core.errors import UserError
from turnout.core.values import MASK
from turnout.operations.actor import Actor
from turnout.operations.admin import connections as operations
from turnout.secrets import files, masking
from turnout.secrets.connections import ConnectionRecord, from_fields, json_object, to_uri
from turnout.store import connections as stored
from turnout.store.db.database import Database

_FILE_FORMATS = ("json", "yaml", "env")


@click.group(cls=groups.Verbose)
def connections() -> None:
    """Add, test, import and export connections."""


@connections.command("list")
@click.option("--show-values", is_flag=True, help="Show every field. Secrets are masked.")
@click.option("--hide-sensitive", is_flag=True, help="With --show-values, mask the whole extra too.")
@click.option("--conn-id", "only", hidden=True)
@options.output
def list_connections(show_values: bool, hide_sensitive: bool, only: str | None, form: str) -> None:
    """List the connections in the database."""
    with Database() as db:
        if show_values:
            numbers, shown = stored.numbers(db), list(map(operations.redacted, operations.everything(db)))
            hidden = dict.fromkeys(("extra_dejson", "get_uri") if hide_sensitive else (), MASK)
            rows = [_row(each, numbers.get(each.conn_id)) | hidden for each in shown]
        else:
            rows = [{"conn_id": conn_id, "conn_type": conn_type} for conn_id, conn_type in stored.types(db).items()]
    output.show([row for row in rows if only in (None, row["conn_id"])], form)


@connections.command()
@click.argument("conn_id")
@options.output
@options.accepted("--color")
def get(conn_id: str, form: str) -> None:
    """Show a connection as a task would get it, unmasked."""
    from turnout.operations.admin import secret_lookup

    record = secret_lookup.connection(conn_id)
    with Database() as db:
        number = stored.numbers(db).get(conn_id) if stored.get(db, conn_id) == record else None
    output.show([_row(record, number)], form)


@connections.command()
@click.argument("conn_id")
@click.option("--conn-uri", "uri", help="Such as postgres://login:password@host:5432/database.")
@click.option("--conn-json", "as_json", help="An object with the fields below, without `conn-`, but conn_type.")
@click.option("--conn-type")
@click.option("--conn-host", "host")
@click.option("--conn-login", "login")
@click.option("--conn-password", "password")
@click.option("--conn-schema", "schema")
@click.option("--conn-port", "port")
@click.option("--conn-extra", "extra", help="A JSON object.")
@click.option("--conn-description", "description")
def add(conn_id: str, as_json: str | None, **flags: str | None) -> None:
    """Add a connection, given as a URI, as JSON, or field by field."""
    fields = json_object(as_json, "--conn-json") if as_json else {}
    given = {name: value for name, value in flags.items() if value is not None}
    if twice := sorted(fields.keys() & given.keys()):
        raise UserError(f"The {twice[0]} is given both in --conn-json and by itself. Keep one.")
    try:
        record = from_fields(conn_id, fields | given)
    except UserError as error:
        raise UserError(f"The connection {conn_id} was not added. {error}") from None
    with Database() as db:
        operations.add(Actor.command_line(), db, record)
    click.echo(f"Successfully added `conn_id`={conn_id}")


@connections.command()
@click.argument("conn_id")
@options.accepted("--color")
def delete(conn_id: str) -> None:
    """Delete a connection."""
    with Database() as db:
        operations.delete(Actor.command_line(), db, conn_id)
    click.echo(f"Successfully deleted connection with `conn_id`={conn_id}")


@connections.command()
@click.argument("conn_id")
def test(conn_id: str) -> None:
    """Try a connection, with the hook of its provider."""
    from turnout.operations.admin import secret_lookup

    works, message = secret_lookup.test_connection(conn_id)
    if not works:
        raise UserError(f"Connection failed! {masking.masked(message)}")
    click.echo("Connection success!")


@connections.command("import")
@exports.file
@click.option("--overwrite", is_flag=True, help="Replace those that exist, which are otherwise skipped.")
def import_connections(file: Path, overwrite: bool) -> None:
    """Add the connections of a .json, .yaml or .env file: all of them or, if it has a fault, none."""
    records = files.read_connections(file)
    with Database() as db:
        skipped = operations.put(Actor.command_line(), db, records.values(), overwrite=overwrite)
    if not records:
        click.echo(f"{file} holds no connections.")
    for conn_id in records:
        exists = f"Could not import connection {conn_id}: connection already exists."
        click.echo(exists if conn_id in skipped else f"Imported connection {conn_id}")


@connections.command()
@exports.file
@click.option("--file-format", "--format", type=click.Choice(_FILE_FORMATS, case_sensitive=False))
@click.option("--serialization-format", type=click.Choice(["uri", "json"]), help="For env. By default, uri.")
def export(file: Path, file_format: str | None, serialization_format: str | None) -> None:
    """Write all connections, unmasked, to a .json, .yaml or .env file, or to standard output with -."""
    ending = "json" if file == exports.STANDARD_OUTPUT else file.name.lower().rpartition(".")[2].replace("yml", "yaml")
    file_format = file_format or ending
    if file_format not in _FILE_FORMATS:
        raise UserError(f"The name of {file} must end in .json, .yaml or .env, or else give --file-format.")
    if serialization_format and file_format != "env":
        raise UserError("--serialization-format is only for the format env.")
    with Database() as db:
        records = operations.everything(db)
    text = operations.exported(records, file_format, as_uris=serialization_format != "json")
    exports.write(text, file, f"{len(records)} connections successfully exported to {file}.")


def _row(record: ConnectionRecord, number: int | None) -> dict[str, object]:
    """`number` is the id of the connection's row, if it comes from the database."""
    fields = record.fields()
    extra = fields.pop("extra")
    return {
        "id": number,
        "conn_id": record.conn_id,
        **fields,
        "is_encrypted": bool(number and record.password),
        "is_extra_encrypted": bool(number and extra),
        "extra_dejson": json_object(extra or "{}", f"The extra of the connection {record.conn_id}"),
        "get_uri": to_uri(record).replace("%2A" * len(MASK), MASK),
    }
