"""The options and the progress lines that the commands of `turnout migrate` share."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_SECONDS_BETWEEN_LINES = 5.0

dag_ids_option = click.option("-d", "--dag-id", "dag_ids", multiple=True, help="Only this DAG. It may be repeated.")


def counted(count: int, plural: str) -> str:
    """The noun must be the last word of `plural`, and end in s."""
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def installation_options(command: Callable[..., Any]) -> Callable[..., Any]:
    home_help = "Airflow's home. By default AIRFLOW_HOME, or ~/airflow."
    python_help = "Airflow's interpreter or environment. By default, that of the `airflow` on the PATH."
    command = click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")(command)
    command = click.option("--python", help=python_help)(command)
    return click.option("--airflow-home", "home", type=click.Path(path_type=Path), help=home_help)(command)


class ProgressLines:
    """On standard error. A terminal has one line that is rewritten, and a file gets a line every few seconds."""

    def __init__(self) -> None:
        self._doing, self._shown_at = "", 0.0
        self._is_terminal = sys.stderr.isatty()

    def __enter__(self) -> "ProgressLines":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)

    def __call__(self, doing: str, done: int, total: int) -> None:
        now = time.monotonic()
        if doing != self._doing or now - self._shown_at > (0.1 if self._is_terminal else _SECONDS_BETWEEN_LINES):
            self._doing, self._shown_at = doing, now
            line = f"{doing}: {done:,} of {total:,}" if total else f"{doing}: {done:,}" if done else f"{doing}..."
            click.echo(f"\r\x1b[K{line}" if self._is_terminal else line, err=True, nl=not self._is_terminal)
