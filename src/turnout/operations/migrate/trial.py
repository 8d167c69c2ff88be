"""A temporary home that is as the real one would be after an import, but for the history."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from turnout import settings
from turnout.operations.dags import lookup
from turnout.operations.migrate import configuration, entries
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.workspace import Workspace


@contextmanager
def trial(airflow: Installation, progress: Progress, report: Report, *, inspect: bool = False) -> Iterator[Workspace]:
    """Its DAG files and plugins are loaded and stored. `report` gets the entries that an import would leave."""
    found = entries.read(airflow, report)
    with tempfile.TemporaryDirectory(prefix="turnout-") as home:
        # What the user has set for Turnout counts, except for where it writes.
        if settings.home() != airflow.home and settings.config_file().exists():
            shutil.copy(settings.config_file(), f"{home}/airflow.cfg")
        places = {
            "TURNOUT_HOME": home,
            settings.variable("database", "sql_alchemy_conn"): "sqlite://",
            settings.variable("logging", "base_log_folder"): f"{home}/logs",
        }
        with configuration.without(airflow.variables), configuration.environment(places):
            configuration.write(configuration.missing(airflow))
            with Workspace(inspect=inspect) as workspace:
                entries.store(workspace.db, found, report)
                load_dags(workspace, progress)
                yield workspace


def load_dags(workspace: Workspace, progress: Progress) -> None:
    progress("Loading the DAG files", 0, 0)
    lookup.refresh(workspace, plugins=True)
