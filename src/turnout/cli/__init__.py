"""The `turnout` command, which is also the `airflow` command. Commands parse, call an operation, and show."""

import atexit
import gc
import sys
from typing import Any

import click

from turnout import __version__
from turnout.cli import groups
from turnout.cli.options import refusals_exit


class _Main(groups.Lazy):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Most of what a command allocates is its imports. Searching those for garbage, as they load and again at the
        # exit, would take a third of its time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        with refusals_exit(1):
            return super().invoke(ctx)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
def main() -> None:
    """Runs Apache Airflow DAG files unmodified, and says why each task ended as it did."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
