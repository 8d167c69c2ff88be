"""`turnout rotate-fernet-key`."""

import click

from turnout.cli import options
from turnout.operations import rotation
from turnout.secrets import keys
from turnout.store.database import Database


@click.command("rotate-fernet-key")
@options.accepted("--batch-size")
def rotate_fernet_key() -> None:
    """Encrypt all Variables and connections with a new key."""
    with Database() as db:
        variables, connections = rotation.rotate(db)
    key = "the first key of [core] fernet_key" if keys.is_configured() else f"a new key, which is in {keys.file()}"
    click.echo(f"Encrypted {variables} Variable(s) and {connections} connection(s) with {key}.")
