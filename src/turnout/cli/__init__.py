"""The `turnout` command, which is also the `airflow` command. Commands parse, call an operation, and show."""

import importlib
import sys

import click

from turnout import __version__
from turnout.cli.options import refusals_exit

# Each is imported only when it is run, so that no command pays for another's libraries.
_COMMANDS = {
    "run": "run",
    "why": "why",
    "simulate": "simulate",
    "check": "check",
    "graph": "graph",
    "scheduler": "scheduler",
    "dags": "dags",
    "tasks": "tasks",
    "backfill": "backfill",
    "variables": "variables",
    "connections": "connections",
    "pools": "pools",
    "db": "db",
    "jobs": "jobs",
    "config": "config",
    "version": "version",
    "completion": "completion",
    "dag-processor": "companions",
    "triggerer": "companions",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from turnout.core.errors import did_you_mean

            ctx.fail(f"There is no command {args[0]!r}.{did_you_mean(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with refusals_exit(1):
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
def main() -> None:
    """Runs Apache Airflow DAG files unmodified, and says why each task ended as it did."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
