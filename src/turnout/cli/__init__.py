"""The `turnout` command, which is also the `airflow` command. Commands parse, call an operation, and show."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from turnout import __version__, settings
from turnout.cli import groups
from turnout.cli.options import exit_on_user_error


class _Main(groups.Lazy):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Most of what a command allocates is its imports. Searching those for garbage, as they load and again at the
        # exit, would take a third of its time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        with exit_on_user_error(1):
            # Warn before importing the command, which fails if Airflow has replaced a library with too old a one.
            if "remove-airflow" not in ctx.args:
                _warn_of_real_airflow()
            return super().invoke(ctx)


def _warn_of_real_airflow() -> None:
    """Without real Airflow, this costs only a check for one file in each folder of the path."""
    on_disk = any(os.path.exists(os.path.join(folder, "airflow", "__init__.py")) for folder in sys.path)
    if not on_disk or settings.flag("turnout", "beside_airflow"):
        return
    from turnout.operations.packages import placeholders

    # A team's own package may have that name.
    if version := next(iter(placeholders.real().values()), None):
        click.echo(
            f"Airflow {version} is in this environment too. `turnout` does not use it, but `python my_dag.py`, pytest "
            "and the `airflow` command do, and it may have replaced libraries that Turnout needs.\n"
            "To undo that: turnout providers remove-airflow\n"
            "To keep both, and not see this again: export AIRFLOW__TURNOUT__BESIDE_AIRFLOW=True",
            err=True,
        )


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
def main() -> None:
    """Runs Apache Airflow DAG files unmodified, and says why each task ended as it did."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
