"""The files of a source that tasks have been seen to write. They are data, even if they look like code.

A task may write an SQL file for the next one to run, which must not get the one from the start of the run.
"""

import json
from pathlib import Path

from turnout import settings

# Tasks seldom write such files. They often write JSON, CSV or text, so those are code only if an import reads them.
_CODE = (
    *(".py", ".so", ".sql", ".hql", ".sh", ".bash", ".r", ".airflowignore"),
    *(".j2", ".jinja", ".jinja2", ".tpl", ".yaml", ".yml", ".toml", ".ini", ".cfg"),
)


def looks_like_code(path: str) -> bool:
    return path.lower().endswith(_CODE)


def is_module(path: str) -> bool:
    """A task that writes one is deploying it, so it stays code."""
    return path.endswith((".py", ".zip", ".so"))


def of_source(source: str) -> set[str]:
    """By their paths from the source's root."""
    try:
        # The last line is incomplete if a task is adding it.
        lines = _record().read_text().split("\n")[:-1]
    except FileNotFoundError:
        return set()
    return {path for name, path in map(json.loads, lines) if name == source}


def add(source: str, path: str) -> None:
    with _record().open("a") as record:
        record.write(json.dumps([source, path]) + "\n")


def _record() -> Path:
    return settings.home() / "written_by_tasks.jsonl"
