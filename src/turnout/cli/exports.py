"""Writing what an export command gives."""

import os
from pathlib import Path

import click

from turnout.cli import output
from turnout.core.errors import Refusal

STANDARD_OUTPUT = Path("-")

file = click.argument("file", type=click.Path(path_type=Path, allow_dash=True, readable=False))


def write(text: str, path: Path, done: str) -> None:
    """A new file is its owner's alone, since it holds secrets in the clear."""
    if path == STANDARD_OUTPUT:
        click.echo(text)
        output.note(done)
        return
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as exported:
            print(text, file=exported)
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}.") from None
    # It may be /dev/stdout.
    click.echo(done, err=not path.is_file() or path.is_symlink())
