"""`turnout tokens`."""

import click

from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.operations.access import login_settings
from turnout.operations.access import tokens as named_tokens
from turnout.operations.actor import Actor
from turnout.store.db.database import Database

username = click.option("-u", "--username", required=True, help="The user whom the token acts as.")


@click.group(cls=groups.Verbose)
def tokens() -> None:
    """Give scripts named tokens for the REST API."""


@tokens.command()
@click.argument("name")
@username
@click.option("--days", type=int, help="How long it lasts. By default, until it is revoked.")
def create(name: str, username: str, days: int | None) -> None:
    """Make a token, and print it. It is shown only once, and has the roles that its user has at each request."""
    with Database() as db:
        click.echo(named_tokens.create(Actor.command_line(), db, username, name, days))


@tokens.command()
@click.argument("name")
@username
def revoke(name: str, username: str) -> None:
    """End a token at once."""
    with Database() as db:
        named_tokens.revoke(Actor.command_line(), db, username, name)
    click.echo(f'Token "{name}" of "{username}" revoked')


@tokens.command("list")
@click.option("-u", "--username", help="Only those of this user.")
@options.output
def list_tokens(username: str | None, form: str) -> None:
    """List the tokens, with when each was last used."""
    logins = login_settings.read()
    with Database() as db:
        rows = [
            {
                "username": each.username,
                "name": each.name,
                "created": output.when(each.created_at),
                "expires": output.when(each.expires_at),
                "last_used": output.when(each.used_at),
                "problem": named_tokens.problem_of(db, logins, each) or "",
            }
            for each in named_tokens.find(db, username)
        ]
    output.show(rows, form)
