"""The functions of airflow.utils.file that DAG files and their tests import."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory as TemporaryDirectory

from turnout import dag_archives, dag_folder


def list_py_file_paths(
    directory: str | os.PathLike[str] | None, safe_mode: bool | None = None, include_examples: bool | None = None
) -> list[str]:
    """Lists the DAG files and zip files in a folder. Turnout has no example DAGs to include."""
    found = [] if directory is None else dag_folder.find(Path(directory), safe_mode=safe_mode)
    for refused in (path for path in found if path.name == dag_folder.IGNORE_FILE):
        # This raises the reason.
        dag_folder.read(refused)
    return list(dict.fromkeys(str(dag_archives.archive_of(path) or path) for path in found))


def mkdirs(path: str | os.PathLike[str], mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)
