"""Makes the import paths of Airflow 1.10, 2 and 3 lead to Turnout's own code."""

import importlib.util
import logging
import os
import sys

from turnout import extensions, settings
from turnout.compat.finder import Finder


def install() -> None:
    """Makes `airflow` mean Turnout in this process, even if the real Airflow is installed."""
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, finder := Finder())
        # A test suite may have imported the real Airflow, and a DAG that mixes its classes with ours has no tasks.
        for name in [name for name in sys.modules if name.partition(".")[0] == "airflow"]:
            del sys.modules[name]
        sys.modules["airflow"] = importlib.util.module_from_spec(finder.spec("airflow"))


def log_as_airflow() -> None:
    """Turns on INFO logging, as importing Airflow does in a script or a test, unless the user has chosen a level."""
    if logging.root.level == logging.WARNING and logging.lastResort:
        logging.root.setLevel(settings.log_level())
        # This handler writes to standard error until the program adds one of its own.
        logging.lastResort.setLevel(logging.NOTSET)


def extend_path_as_airflow() -> None:
    """Lets a script or a test import from the DAG, config and plugins folders, as importing Airflow 2 does."""
    # A task's child process must get the modules of its run's version, which may no longer be in the folder.
    if "AIRFLOW_CTX_DAG_ID" not in os.environ:
        extensions.extend_path(str(settings.path("core", "dags_folder")))
