"""Running one DAG to its end in this process, with no scheduler."""

import signal
from typing import NamedTuple

from turnout.core import events, reasons
from turnout.core.errors import Refusal
from turnout.core.events import Instance
from turnout.core.graph import Graph
from turnout.core.records import DagFile, RunRecord
from turnout.operations import new_runs
from turnout.operations.requests import RunRequest
from turnout.operations.workspace import Workspace
from turnout.scheduler import owners
from turnout.scheduler.active_run import TaskFilter
from turnout.scheduler.engine import Engine
from turnout.scheduler.observer import Observer
from turnout.scheduler.services import Services
from turnout.store import runs, versions
from turnout.store.database import Database
from turnout.store.versions import Version


class Finished(NamedTuple):
    record: RunRecord
    graph: Graph
    instances: list[Instance]


def run(
    workspace: Workspace,
    graph: Graph,
    file: DagFile,
    request: RunRequest,
    observer: Observer,
    marked: TaskFilter | None = None,
) -> Finished:
    db, loop, owner = workspace.db, workspace.loop, owners.new_name()
    engine = Engine(Services(db, workspace.hosts, observer))
    interruptions: list[signal.Signals] = []

    def interrupt(which: signal.Signals) -> None:
        if interruptions:
            active.abandon()
        else:
            observer.trouble("Stopping the tasks. Press Ctrl-C again to kill them.")
        interruptions.append(which)
        active.apply(events.Stop(reasons.Interrupted(which.name)))

    with owners.serving_as(owner, loop, lambda: None), loop.catching(interrupt):
        with db.transaction():
            record, version = _take_over(db, graph.dag_id, request, owner) or _create(db, graph, file, request, owner)
        active = engine.take(record, version, marked)
        while not engine.settle():
            if len(interruptions) > 1 and engine.trouble:
                raise Refusal(engine.trouble)
            loop.wait()
    return Finished(record, version.graph, list(active.core.board))


def _create(db: Database, graph: Graph, file: DagFile, request: RunRequest, owner: str) -> tuple[RunRecord, Version]:
    version = versions.save(db, graph, file)
    return new_runs.create(db, version, request, owner), version


def _take_over(db: Database, dag_id: str, request: RunRequest, owner: str) -> tuple[RunRecord, Version] | None:
    """A run whose process was killed goes on where it was, with the file, the date and the conf that it began with."""
    record = runs.get(db, dag_id, request.run_id) if request.run_id else None
    if not record or record.state.finished or not record.owner:
        return None
    if record.owner == owners.SCHEDULER or owners.is_alive(record.owner):
        return None
    runs.set_owner(db, record, owner)
    return record, versions.load(db, record.version_id)
