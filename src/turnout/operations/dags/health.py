"""What is holding DAGs up: sources and files that do not load, and the problems that the schedulers report."""

from typing import NamedTuple

from turnout.control import owners
from turnout.core.problems import Problem
from turnout.store import dags, problems, source_states
from turnout.store.db.database import Database


class LoadError(NamedTuple):
    source: str
    # Of the file, or of the source's folder.
    path: str
    message: str
    at: float


def load_errors(db: Database) -> list[LoadError]:
    """Those of whole sources come first."""
    states, files = source_states.by_name(db).values(), dags.files(db).values()
    return [
        *(LoadError(each.name, each.root, each.error, each.checked_at) for each in states if each.error),
        *(LoadError(each.source, each.path, each.error, each.parsed_at) for each in files if each.error),
    ]


def find_problems(db: Database, dag_id: str | None = None) -> list[Problem]:
    broken = [
        Problem(each, "import", f"its file does not load: {error.splitlines()[0]}")
        for each, error in dags.import_errors(db, dag_id).items()
    ]
    for state in source_states.by_name(db).values():
        for message in filter(None, [state.error, state.warning]):
            # A source that has never been fetched has no DAG, and must not look healthy for that.
            ids = dags.ids_in_source(db, state.name) or [f"source {state.name}"]
            broken += [Problem(each, "source", message) for each in ids if dag_id in (None, each)]
    return sorted([*broken, *problems.find(db, owners.is_alive, dag_id)])
