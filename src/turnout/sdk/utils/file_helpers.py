"""The functions of airflow.utils.file that DAG files and their tests import."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory as TemporaryDirectory

from turnout import dag_folder


def list_py_file_paths(
    directory: str | os.PathLike[str] | None, safe_mode: bool | None = None, include_examples: bool | None = None
) -> list[str]:
    """Lists the DAG files in a folder. Turnout has no example DAGs to include."""
    return [] if directory is None else [str(path) for path in dag_folder.find(Path(directory), safe_mode=safe_mode)]


def mkdirs(path: str | os.PathLike[str], mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)
