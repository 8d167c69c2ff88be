"""Airflow's import paths, of versions 1.10, 2 and 3, answered by Turnout's own code."""

import importlib
import sys

from turnout.compat.finder import Finder


def install() -> None:
    """From here on `airflow` is ours in this process, even if the real one is installed."""
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
        # A test suite may have imported the real one, and a DAG made of both has no tasks.
        for name in [name for name in sys.modules if name.partition(".")[0] == "airflow"]:
            del sys.modules[name]
        importlib.import_module("airflow")
