"""Groups of commands that are spread over the modules of a package."""

import importlib
import pkgutil

import click

from turnout.cli import options
from turnout.core.errors import did_you_mean


def _modules_of(package: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__)]


class Suggesting(click.Group):
    """Suggests the closest command when one is mistyped."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {args[0]!r}.{did_you_mean(args[0], known)}")
        name, command, rest = super().resolve_command(ctx, args)
        # Click parses resiliently when a shell asks it for completions.
        if ctx.resilient_parsing and command and not isinstance(command, click.Group):
            from turnout.cli import shell_completion

            shell_completion.offer_ids(command)
        return name, command, rest


class Verbose(Suggesting):
    """Gives each of its commands the option --verbose, which Airflow's commands take."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        super().add_command(cmd, name)
        options.verbose(cmd)


class Lazy(Suggesting):
    """Imports a command only when it is run, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name.replace("_", "-") for name in _modules_of("turnout.cli.commands")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"turnout.cli.commands.{name}"), name)
        return command


def gathered(package: str, help_text: str) -> click.Group:
    """Returns a group of all the commands that the package's modules define."""
    group = Verbose(package.rpartition(".")[2], help=help_text)
    for name in _modules_of(package):
        for value in vars(importlib.import_module(f"{package}.{name}")).values():
            if isinstance(value, click.Command):
                group.add_command(value)
    return group
