"""A temporary home that is as the real one would be after an import, but for the history."""

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnout import settings
from turnout.core.errors import UserError
from turnout.interpreters import libraries
from turnout.operations import environment
from turnout.operations.dags import lookup
from turnout.operations.migrate import configuration, entries
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import ParseResult


@contextmanager
def trial(
    airflow: Installation, progress: Progress, report: Report, *, inspected: list[ParseResult] | None = None
) -> Iterator[Workspace]:
    """Its DAG files and plugins are loaded and stored. `report` gets the entries that an import would leave.

    `inspected` gets each file's result, with the facts about its code, which are not stored.
    """
    found = entries.read(airflow, report)
    with tempfile.TemporaryDirectory(prefix="turnout-") as home, _libraries_of_real_home(Path(home)):
        # What the user has set for Turnout counts, except for where it writes.
        if settings.home() != airflow.home and settings.config_file().exists():
            shutil.copy(settings.config_file(), f"{home}/airflow.cfg")
        places = {
            "TURNOUT_HOME": home,
            settings.variable("database", "sql_alchemy_conn"): "sqlite://",
            settings.variable("logging", "base_log_folder"): f"{home}/logs",
            settings.variable("dag_processor", "dag_bundle_storage_path"): f"{home}/bundles",
        }
        with configuration.without_airflows_own(airflow), environment.overridden(places):
            configuration.write(configuration.missing(airflow))
            with Workspace(inspect=inspected is not None) as workspace:
                entries.store(workspace.db, found, report)
                load_dags(workspace, progress, inspected)
                yield workspace


@contextmanager
def _libraries_of_real_home(home: Path) -> Iterator[None]:
    """Where no package index can be reached, the user is told to install them by hand, into a folder that lasts."""
    real, temporary = libraries.installed_in(settings.home()), libraries.installed_in(home)
    if real.is_dir():
        shutil.copytree(real, temporary)
    try:
        yield
    except UserError as error:
        error.args = (str(error).replace(str(temporary), str(real)),)
        raise


def load_dags(workspace: Workspace, progress: Progress, results: list[ParseResult] | None = None) -> None:
    def on_parsed(result: ParseResult) -> None:
        progress("Loading the DAG files", next(counter), 0)
        if results is not None:
            results.append(result)

    counter = itertools.count(1)
    progress("Loading the DAG files", 0, 0)
    lookup.refresh(workspace, plugins=True, on_parsed=on_parsed)
