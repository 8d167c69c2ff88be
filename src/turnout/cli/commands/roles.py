"""`turnout roles`."""

import itertools

import click

from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.core.access.permissions import Grant
from turnout.operations.access import roles as own_roles
from turnout.operations.actor import Actor
from turnout.store.access import roles as stored
from turnout.store.db.database import Database

Names = tuple[str, ...]

role_names = click.argument("names", metavar="ROLE...", nargs=-1, required=True)
action = click.option(
    "-a", "--action", "actions", multiple=True, required=True, help="can_read, can_edit, can_delete or can_create."
)
resource = click.option(
    "-r",
    "--resource",
    "resources",
    multiple=True,
    required=True,
    help="DAG:ID, in which * is any text, Tag:NAME, Source:NAME, DAGs, 'DAG Run:ID' or 'DAG Runs'.",
)


@click.group(cls=groups.Verbose)
def roles() -> None:
    """Make roles that hold for some DAGs only."""


@roles.command()
@role_names
def create(names: Names) -> None:
    """Add roles. They give nothing until `add-perms` or a DAG's access_control grants it."""
    with Database() as db:
        click.echo(f"Added {len(own_roles.create(Actor.command_line(), db, names))} role(s)")


@roles.command()
@role_names
def delete(names: Names) -> None:
    """Delete roles that no user has."""
    with Database() as db:
        own_roles.delete(Actor.command_line(), db, names)
    click.echo(f"Deleted {len(set(names))} role(s)")


@roles.command("add-perms")
@role_names
@action
@resource
def add_perms(names: Names, actions: Names, resources: Names) -> None:
    """Grant each action on each resource. It holds at once.

    can_read shows a DAG. can_edit also pauses, clears and marks. To trigger and backfill, a role needs can_create on
    'DAG Runs' as well, which counts only for the DAGs that the user may edit.
    """
    grants = _grants(actions, resources)
    with Database() as db:
        own_roles.grant(Actor.command_line(), db, names, grants)
        for dag_id in own_roles.overridden(db, grants):
            click.echo(f"While {dag_id} has an access_control, a grant by its id has no effect.", err=True)
    for name, each in itertools.product(names, grants):
        click.echo(f"Added {each} to role {name}")


@roles.command("del-perms")
@role_names
@action
@resource
def del_perms(names: Names, actions: Names, resources: Names) -> None:
    """Take back each action on each resource."""
    grants = _grants(actions, resources)
    with Database() as db:
        own_roles.revoke(Actor.command_line(), db, names, grants)
    for name, each in itertools.product(names, grants):
        click.echo(f"Deleted {each} from role {name}")


@roles.command("list")
@click.option("-p", "--permission", "with_grants", is_flag=True, help="List what your own roles are granted.")
@options.output
def list_roles(with_grants: bool, form: str) -> None:
    """List the roles."""
    with Database() as db:
        if with_grants:
            grants = [(role.name, each) for role in stored.find(db) for each in role.grants]
            output.show([{"name": name, "resource": it.resource, "action": it.action} for name, it in grants], form)
        else:
            output.show([{"name": name} for name in own_roles.all_names(db)], form)


def _grants(actions: Names, resources: Names) -> list[Grant]:
    return list(itertools.starmap(Grant, itertools.product(actions, resources)))
