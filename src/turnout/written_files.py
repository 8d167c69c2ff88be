"""The files of a source that tasks have been seen to write. They are data, even if they look like code.

A task may write an SQL file for the next one to run, which must not get the one from the start of the run.
"""

import json
from pathlib import Path

from turnout import settings


def of_source(source: str) -> set[str]:
    """By their paths from the source's root."""
    try:
        # The last line is incomplete if a task is adding it.
        lines = _record().read_text().split("\n")[:-1]
    except FileNotFoundError:
        return set()
    return {path for name, path in map(json.loads, lines) if name == source}


def add(source: str, path: str) -> None:
    if path not in of_source(source):
        with _record().open("a") as record:
            record.write(json.dumps([source, path]) + "\n")


def _record() -> Path:
    return settings.home() / "written_by_tasks.jsonl"
