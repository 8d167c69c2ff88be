"""The heading of every page of a run."""

from typing import Any

from fastapi import Request

from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, TaskKey
from turnout.store import runs, versions
from turnout.store.db.database import Database
from turnout.store.history import run_order
from turnout.store.versions import Version
from turnout.web.pages import heading, links


def of(request: Request, db: Database, run: RunRecord) -> dict[str, Any]:
    dag = heading.of_dag(request, db, run.dag_id)
    version = dag.version if dag.version.id == run.version_id else versions.load(db, run.version_id)
    older, newer = run_order.neighbours(db, run)
    same_task = {each.id: _with_same_task(request, db, each, version) for each in (older, newer) if each}
    return {"dag": dag, "run": run, "version": version, "older": older, "newer": newer, "same_task": same_task}


def _with_same_task(request: Request, db: Database, other: RunRecord, known: Version) -> str | None:
    """The other run's page with the task that is selected here. None if no task is, or if that run lacks it."""
    query, on_its_page = request.query_params, links.name_in(request, "task_id")
    if not (task_id := on_its_page or query.get("task")):
        return None
    if on_its_page:
        index = query.get("map_index", "")
        key = TaskKey(task_id, int(index) if index.isdecimal() else UNMAPPED)
        if runs.instance(db, other.id, key):
            return links.to(links.task(other, task_id), map_index=index, tab=query.get("tab"))
    graph = (known if known.id == other.version_id else versions.load(db, other.version_id)).graph
    has_it = any(task.task_id == task_id for task in graph.tasks)
    return links.run(other, task=task_id, toggle=query.getlist("toggle")) if has_it else None
