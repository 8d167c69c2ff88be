"""Completing the ids of DAGs, tasks and runs in a shell. They come from the database: a Tab imports no DAG file."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType

from turnout.core.errors import UserError
from turnout.operations.dags import stored
from turnout.store import dags, runs
from turnout.store.db.database import Database

_MOST_RUNS = 50

# A look-up is given the DAG id that the command line has so far.
Lookup = Callable[[Database, str], Iterable[str]]


def _dag_ids(db: Database, _: str) -> Iterable[str]:
    return sorted({*(dag.dag_id for dag in dags.active(db)), *runs.dag_ids(db)})


def _task_ids(db: Database, dag_id: str) -> Iterable[str]:
    return sorted(task.task_id for task in stored.version(db, dag_id).graph.tasks)


def _run_ids(db: Database, dag_id: str) -> Iterable[str]:
    return [run.run_id for run in runs.find(db, dag_id, limit=_MOST_RUNS)]


_LOOKUPS: dict[str | None, Lookup] = {"dag_id": _dag_ids, "task_id": _task_ids, "run_name": _run_ids}


class _Id(StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        try:
            with Database() as db:
                ids = _LOOKUPS[param.name](db, ctx.params.get("dag_id") or "")
        except UserError:
            return []
        return [CompletionItem(each) for each in ids if each.startswith(incomplete)]


def offer_ids(command: click.Command) -> None:
    """Parameters are recognised by their names, so that no command has to declare completion."""
    for parameter in command.params:
        if parameter.name in _LOOKUPS:
            parameter.type = _Id()
