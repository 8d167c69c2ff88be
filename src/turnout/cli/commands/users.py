"""`turnout users`."""

import click
from click.shell_completion import CompletionItem

from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.operations.access import roles as own_roles
from turnout.operations.actor import Actor, UserRole
from turnout.operations.admin import users as accounts
from turnout.store import users as stored
from turnout.store.access import identities
from turnout.store.db.database import Database


class _RoleName(click.types.StringParamType):
    """Any name. The shell completes those of the built-in roles, which need no database."""

    choices = tuple(UserRole)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(each.value) for each in self.choices if each.lower().startswith(incomplete.lower())]


username = click.option("-u", "--username", required=True)
password = click.option("-p", "--password", help="By default it is asked for, which keeps it out of shell history.")
random_password = click.option("--use-random-password", "is_random", is_flag=True, help="Make one up, and print it.")
role = click.option("-r", "--role", type=_RoleName(), required=True, help="One of `turnout roles list`.")
roles = click.option(
    "-r", "--role", "names", type=_RoleName(), required=True, multiple=True, help="It may be repeated."
)


@click.group(cls=groups.Verbose)
def users() -> None:
    """Say who may log in to the web server."""


@users.command()
@username
@password
@random_password
@roles
@options.accepted("-e", "--email")
@options.accepted("-f", "--firstname")
@options.accepted("-l", "--lastname")
def create(username: str, password: str | None, is_random: bool, names: tuple[str, ...]) -> None:
    """Add a user.

    A Viewer only looks. A User also triggers, clears, marks and pauses. An Op also has Variables, connections and
    pools. An Admin also sees what everyone has done. A role of your own is for some DAGs: see `turnout roles`.
    """
    password = _chosen(password, is_random)
    with Database() as db:
        accounts.create(Actor.command_line(), db, username, password, *names)
        given = ", ".join(own_roles.existing(db, names))
    click.echo(f'User "{username}" created with role "{given}"' + f" and the password {password}" * is_random)


@users.command("reset-password")
@username
@password
@random_password
def reset_password(username: str, password: str | None, is_random: bool) -> None:
    """Give a user a new password. That ends the user's logins and tokens."""
    password = _chosen(password, is_random)
    with Database() as db:
        accounts.set_password(Actor.command_line(), db, username, password)
    click.echo(f'User "{username}" has a new password' + f": {password}" * is_random)


@users.command("set-role")
@username
@roles
def set_role(username: str, names: tuple[str, ...]) -> None:
    """Replace a user's roles. It holds at once, also for logins and tokens that exist."""
    with Database() as db:
        given = ", ".join(accounts.set_roles(Actor.command_line(), db, username, names))
        _note_provider(db, username)
    click.echo(f'User "{username}" has the role "{given}"')


@users.command("add-role")
@username
@role
def add_role(username: str, role: str) -> None:
    """Give a user one more role."""
    with Database() as db:
        accounts.add_role(Actor.command_line(), db, username, role)
        _note_provider(db, username)
    click.echo(f'User "{username}" added to role "{role}"')


@users.command("remove-role")
@username
@role
def remove_role(username: str, role: str) -> None:
    """Take a role from a user."""
    with Database() as db:
        accounts.remove_role(Actor.command_line(), db, username, role)
        _note_provider(db, username)
    click.echo(f'User "{username}" removed from role "{role}"')


@users.command()
@username
def delete(username: str) -> None:
    """Remove a user. That ends the user's logins and tokens."""
    with Database() as db:
        accounts.delete(Actor.command_line(), db, username)
    click.echo(f'User "{username}" deleted')


@users.command("list")
@options.output
def list_users(form: str) -> None:
    """List the users, with their roles."""
    with Database() as db:
        output.show([{"username": user.username, "roles": list(user.roles)} for user in stored.everyone(db)], form)


def _note_provider(db: Database, username: str) -> None:
    if identities.of_user(db, username):
        output.note(f"{username} logs in by single sign-on, so the provider's roles replace these at the next login.")


def _chosen(password: str | None, is_random: bool) -> str:
    if is_random and password is not None:
        raise click.UsageError("Give --password or --use-random-password, not both.")
    if is_random:
        return accounts.random_password()
    if password is not None:
        return password
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
