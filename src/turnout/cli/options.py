"""Arguments and options that several commands share."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from turnout import dag_sources, settings
from turnout.control import run_request
from turnout.core.errors import UserError


@contextmanager
def exit_on_user_error(status: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        click.echo(str(error), err=True)
        sys.exit(status)


class _Parsed(click.ParamType):  # type: ignore[type-arg]  # Older releases of Click take no argument.
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except UserError as error:
            self.fail(str(error), param, ctx)


def _pattern(text: str) -> object:
    try:
        return re.compile(text)
    except re.error as error:
        raise UserError(f"It is not a regular expression: {error}.") from None


CONF = _Parsed("json", run_request.parse_conf)
DATE = _Parsed("date", run_request.parse_date)
PATTERN = _Parsed("regex", _pattern)


def _debug_logging(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "DEBUG"


def _use_folder(context: click.Context, option: click.Parameter, path: str | None) -> None:
    if path:
        os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(settings.absolute(path))
        # A list of bundles would take the place of the DAGs folder.
        os.environ[dag_sources.BUNDLE_LIST_VARIABLE] = ""


def _look_in(context: click.Context, option: click.Parameter, path: str | None) -> None:
    # Scripts name part of the DAGs folder so that Airflow skips the rest. Turnout skips unchanged files anyway.
    if path and not dag_sources.containing(settings.absolute(path)):
        _use_folder(context, option, path)


def _sources_named(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> object:
    return dag_sources.chosen(names) if names and not context.resilient_parsing else None


def accepted(*names: str, is_flag: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declares an option of Airflow's that has no effect here, so that scripts that pass it keep working."""
    return click.option(*names, is_flag=is_flag, expose_value=False, hidden=True)


conf = click.option("-c", "--conf", type=CONF, help="A JSON object, for dag_run.conf and params.")
map_index = click.option("--map-index", type=int, default=-1, help="For a mapped task.")
output = click.option("-o", "--output", "form", type=click.Choice(["table", "json", "yaml", "plain"]), default="table")
verbose = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, callback=_debug_logging, help="Log at the level DEBUG."
)
folder = click.option("-S", "--subdir", expose_value=False, callback=_use_folder, help="Use this as the DAGs folder.")
subdir = click.option("-S", "--subdir", expose_value=False, callback=_look_in, help="Look for the DAG here.")
bundle = accepted("-B", "--bundle-name")
bundles = click.option(
    "-B", "--bundle-name", "only", multiple=True, callback=_sources_named, help="Only this source. It may be repeated."
)
source = click.option(
    "-S", "--subdir", "path", type=click.Path(path_type=Path), help="Read this file or folder, not the DAGs folder."
)
local = click.option("-l", "--local", is_flag=True, help="Import every file again, changed or not.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
limit = click.option("--limit", type=click.IntRange(1, 2**31 - 1), default=100, show_default=True, help="How many.")
asset_name = click.option("--name", help="The asset's name.")
asset_uri = click.option("--uri", help="The asset's URI.")
