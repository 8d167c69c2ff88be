"""Finding and removing the log files of old runs. The folder may be shared with Airflow, or hold anything else."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnout import settings
from turnout.core.log_names import run_folder
from turnout.executors.logs import segments
from turnout.store import cleanup
from turnout.store.db.database import Database


def find(db: Database, before: float) -> list[Path]:
    """The logs that were last written before that time, unless their run stays or they are yet to be uploaded."""
    root = settings.path("logging", "base_log_folder")
    staying, unsent = {run_folder(*ids) for ids in cleanup.runs_that_stay(db, before)}, segments.unsent_names()
    found = []
    for dag in _inside(root, "dag_id=.+"):
        for run in _inside(dag, "run_id=.+"):
            for log in () if f"{dag.name}/{run.name}" in staying else _logs_of(run):
                with contextlib.suppress(FileNotFoundError):
                    if log.lstat().st_mtime < before and str(log.relative_to(root)) not in unsent:
                        found.append(log)
    return sorted(found)


def remove(logs: Iterable[Path]) -> list[str]:
    """Also removes the folders that this leaves empty. Returns a sentence on each file that stays."""
    failures = []
    for log in logs:
        try:
            log.unlink(missing_ok=True)
        except OSError as error:
            failures.append(f"{log} cannot be removed: {error.strerror}.")
        else:
            segments.remove_empty_folders(str(log))
    return failures


def _logs_of(run: Path) -> Iterator[Path]:
    yield from _inside(run, r"callbacks\.log", files=True)
    for task in _inside(run, "task_id=.+"):
        for folder in (task, *_inside(task, r"map_index=\d+")):
            yield from _inside(folder, r"try=\d+\.log", files=True)


def _inside(folder: Path, pattern: str, *, files: bool = False) -> list[Path]:
    """Its folders, or its plain files, with such a name. A link is neither."""
    try:
        with os.scandir(folder) as entries:
            named = [each for each in entries if re.fullmatch(pattern, each.name)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return [Path(each) for each in named if (each.is_file if files else each.is_dir)(follow_symlinks=False)]
