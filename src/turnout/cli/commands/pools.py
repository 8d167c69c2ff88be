"""`turnout pools ...`."""

from collections.abc import Iterable
from pathlib import Path

import click

from turnout.cli import groups, options
from turnout.cli.render import exports, output
from turnout.core.limits import Pool
from turnout.operations.actor import Actor
from turnout.operations.admin import pools as operations
from turnout.store.db.database import Database


@click.group(cls=groups.Verbose)
def pools() -> None:
    """Limit how many tasks use something at once."""


@pools.command("list")
@options.output
def list_pools(form: str) -> None:
    """List the pools."""
    with Database() as db:
        _show(operations.everything(db), form)


@pools.command()
@click.argument("name")
@options.output
def get(name: str, form: str) -> None:
    """Show one pool."""
    with Database() as db:
        _show([operations.get(db, name)], form)


# Unknown options are let through so that SLOTS may be -1.
@pools.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", default="")
@click.option("--include-deferred", is_flag=True, help="Deferred tasks keep their slots.")
@options.accepted("-o", "--output")
def set_pool(name: str, slots: int, description: str, include_deferred: bool) -> None:
    """Make or change a pool. With -1 slots it has no limit."""
    with Database() as db:
        operations.put(Actor.command_line(), db, [Pool(name, slots, description, include_deferred)])
    click.echo(f"Pool {name} created")


@pools.command()
@click.argument("name")
@options.accepted("-o", "--output")
def delete(name: str) -> None:
    """Delete a pool."""
    with Database() as db:
        operations.delete(Actor.command_line(), db, name)
    click.echo(f"Pool {name} deleted")


@pools.command("import")
@exports.file
def import_pools(file: Path) -> None:
    """Set the pools of a JSON file: all of them or, if it has a fault, none."""
    found = operations.read(file)
    with Database() as db:
        operations.put(Actor.command_line(), db, found)
    click.echo(f"Uploaded {len(found)} pool(s)")


@pools.command()
@exports.file
def export(file: Path) -> None:
    """Write all pools to a JSON file, or to standard output with -."""
    with Database() as db:
        found = operations.everything(db)
    exports.write(operations.exported(found), file, f"Exported {len(found)} pools to {file}")


def _show(found: Iterable[Pool], form: str) -> None:
    output.show([{"pool": pool.name, **operations.settings_of(pool), "team_name": None} for pool in found], form)
