"""The package that each DAG file's module is in. A task's child process, as of joblib, imports the file through it."""

import sys

from turnout.sdk.definition.dag_module import Finder

__path__: list[str] = []
sys.meta_path.append(Finder())
