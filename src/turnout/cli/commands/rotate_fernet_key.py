"""`turnout rotate-fernet-key`."""

import click

from turnout.cli import options
from turnout.operations.actor import Actor
from turnout.operations.admin import key_rotation
from turnout.secrets import keys
from turnout.store.db.database import Database


@click.command("rotate-fernet-key")
@options.accepted("--batch-size")
def rotate_fernet_key() -> None:
    """Encrypt all Variables and connections with a new key."""
    with Database() as db:
        variables, connections = key_rotation.rotate(db)
        Actor.command_line().audit(db, "rotated the encryption key")
    key = "the first key of [core] fernet_key" if keys.is_configured() else f"a new key, which is in {keys.file()}"
    click.echo(f"Encrypted {variables} Variable(s) and {connections} connection(s) with {key}.")
