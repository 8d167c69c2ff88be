"""`turnout completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, flags and ids.

    \b
    bash, in ~/.bashrc:    eval "$(turnout completion bash)"
    zsh, in ~/.zshrc:      eval "$(turnout completion zsh)"
    fish, in config.fish:  turnout completion fish | source

    For the `airflow` command, write `airflow` in place of `turnout`.
    """
    root, script = context.find_root(), get_completion_class(shell)
    assert script is not None
    program = "airflow" if root.info_name == "airflow" else "turnout"
    click.echo(script(root.command, {}, program, f"_{program.upper()}_COMPLETE").source())
