"""`turnout assets list` and `details`."""

import click
from msgspec import structs

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import UserError, did_you_mean
from turnout.operations.assets.catalog import AliasDetails, AssetDetails
from turnout.operations.assets.lookup import current_catalog
from turnout.operations.workspace import Workspace

_COLUMNS = ("name", "uri", "group", "extra")

_alias = click.option("--alias", is_flag=True, help="Aliases, and not assets.")


@click.command("list")
@_alias
@click.option("--columns", help="Any fields of `assets details`, separated by commas.")
@options.output
def list_assets(alias: bool, columns: str | None, form: str) -> None:
    """List the assets that DAGs name or have updated."""
    fields = (AliasDetails if alias else AssetDetails).__struct_fields__
    names = [each.strip() for each in columns.split(",")] if columns else [each for each in _COLUMNS if each in fields]
    for name in names:
        if name not in fields:
            raise UserError(f"There is no column {name!r}.{did_you_mean(name, fields)}")
    with Workspace() as workspace:
        known = current_catalog(workspace)
        found = known.aliases if alias else known.describe(known.assets)
    output.show([{name: getattr(each, name) for name in names} for each in found], form)


@click.command()
@_alias
@options.asset_name
@options.asset_uri
@options.output
def details(alias: bool, name: str | None, uri: str | None, form: str) -> None:
    """Show an asset, with the DAGs and tasks that use it, and its last event."""
    if alias and (uri or not name):
        raise UserError("An alias has only a name. Give --name, and no --uri.")
    with Workspace() as workspace:
        known = current_catalog(workspace)
        found = known.alias(str(name)) if alias else known.describe([known.find(name, uri)])[0]
    output.show_one(structs.asdict(found), form)
