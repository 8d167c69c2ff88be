"""Airflow's import paths, of versions 1.10, 2 and 3, answered by Turnout's own code."""

import importlib.util
import logging
import sys

from turnout import settings
from turnout.compat.finder import Finder


def install() -> None:
    """From here on `airflow` is ours in this process, even if the real one is installed."""
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, finder := Finder())
        # A test suite may have imported the real one, and a DAG made of both has no tasks.
        for name in [name for name in sys.modules if name.partition(".")[0] == "airflow"]:
            del sys.modules[name]
        sys.modules["airflow"] = importlib.util.module_from_spec(finder.spec("airflow"))


def log_as_airflow() -> None:
    """In a script or a test suite, importing Airflow turns on the INFO lines. A level that the user chose stays."""
    if logging.root.level == logging.WARNING and logging.lastResort:
        logging.root.setLevel(settings.log_level())
        # It writes to standard error until the program adds a handler of its own.
        logging.lastResort.setLevel(logging.NOTSET)
