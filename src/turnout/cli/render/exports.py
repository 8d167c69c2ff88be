"""The files that commands write: exports and drawings."""

import os
from pathlib import Path

import click

from turnout.cli.render import output
from turnout.core.errors import UserError

STANDARD_OUTPUT = Path("-")

file = click.argument("file", type=click.Path(path_type=Path, allow_dash=True, readable=False))


def write(text: str, path: Path, done: str) -> None:
    """Only its owner can read a new file, since it holds unmasked secrets."""
    if path == STANDARD_OUTPUT:
        click.echo(text)
        output.note(done)
        return
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as exported:
            print(text, file=exported)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None
    # The path may be /dev/stdout, and the message must not mix with the export.
    click.echo(done, err=not path.is_file() or path.is_symlink())


def save_drawing(dot: str, path: Path) -> None:
    import shutil
    import subprocess

    try:
        if path.suffix in ("", ".dot", ".gv"):
            path.write_text(dot + "\n", "utf-8")
        elif not shutil.which("dot"):
            raise UserError(f"Drawing {path} takes Graphviz's `dot` program. Install it, or save a .dot file.")
        else:
            drawn = subprocess.run(["dot", f"-T{path.suffix[1:]}"], input=dot.encode(), capture_output=True, check=True)
            path.write_bytes(drawn.stdout)
    except subprocess.CalledProcessError as error:
        raise UserError(f"Graphviz cannot draw {path}: {error.stderr.decode(errors='replace').strip()}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None
    output.note(f"File {path} saved")
