"""What is holding DAGs up: files that do not load, and the problems that the schedulers report."""

from turnout.control import owners
from turnout.core.problems import Problem
from turnout.store import dags, problems
from turnout.store.db.database import Database


def find_problems(db: Database, dag_id: str | None = None) -> list[Problem]:
    broken = [
        Problem(each, "import", f"its file does not load: {error.splitlines()[0]}")
        for each, error in dags.import_errors(db, dag_id).items()
    ]
    return sorted([*broken, *problems.find(db, owners.is_alive, dag_id)])
