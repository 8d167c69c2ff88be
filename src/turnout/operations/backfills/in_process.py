"""Airflow 2's kind of backfill: it runs to its end in this process, with no scheduler."""

from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from turnout.control import backfill_runs, submit
from turnout.core import events, lengths
from turnout.core.graph import Graph
from turnout.core.records import RunRecord
from turnout.core.states import FAILURES, RunState, TaskKey
from turnout.core.timetables import Plan
from turnout.core.topology import Topology
from turnout.operations.actor import Actor
from turnout.operations.backfills import dates
from turnout.operations.runs import task_selection
from turnout.operations.runs.foreground import ForegroundRuns
from turnout.operations.runs.task_selection import Selection
from turnout.operations.workspace import Workspace
from turnout.scheduler.observer import Observer
from turnout.store import runs, versions
from turnout.store.db.database import Database
from turnout.store.versions import Version


class BackfillOptions(NamedTuple):
    conf: str = "{}"
    # None selects every task.
    task_ids: frozenset[str] | None = None
    pool: str | None = None
    # Which tasks of the runs that exist already are run again.
    again: Literal["none", "failed", "all"] = "none"
    marks_success: bool = False
    continues_on_failure: bool = False


def run(
    actor: Actor, workspace: Workspace, version: Version, plans: list[Plan], options: BackfillOptions
) -> Iterator[RunRecord]:
    """Yields each date's run when it is done. If the process is killed, the same command resumes the backfill."""
    depends_on_past, waiting = dates.depends_on_past(version), deque(plans)
    at_once = 1 if depends_on_past else version.graph.max_active_runs
    with ForegroundRuns(workspace, Observer(), lambda _: None).serving() as driver:
        ours: set[int] = set()
        while ours or (waiting and not driver.was_interrupted):
            if waiting and len(ours) < at_once and not driver.was_interrupted:
                record, taken = _take(actor, workspace.db, driver, version, waiting.popleft(), options)
                if taken:
                    driver.take(record, taken, (lambda _: True) if options.marks_success else None)
                    ours.add(record.id)
                ended = [] if taken else [record]
            else:
                ended = [each.record for each in driver.drive(until_one_ends=True) if each.record.id in ours]
            for record in ended:
                ours.discard(record.id)
                if record.state is not RunState.SUCCESS and (depends_on_past or not options.continues_on_failure):
                    waiting.clear()
                yield record
        driver.drive()


def _take(
    actor: Actor, db: Database, driver: ForegroundRuns, version: Version, plan: Plan, options: BackfillOptions
) -> tuple[RunRecord, Version | None]:
    """Finds or creates the date's run. Returns it and, if this process now owns it, the version to run."""
    with db.transaction():
        if not (record := dates.existing(db, version.graph.dag_id, plan)):
            version = versions.save(db, _adapted(version.graph, options.task_ids, options.pool), version.file)
            record = dates.new_run(db, version, plan, options.conf, actor.name)
            record.owner = driver.owner
            runs.add(db, record)
            return record, version
        # An earlier backfill may have run only some of the tasks.
        had = frozenset(task.task_id for task in versions.load(db, record.version_id).graph.tasks)
        wanted = options.task_ids or frozenset(task.task_id for task in version.graph.tasks)
        if record.state.finished and options.again != "none":
            keys = None if options.task_ids is None else [TaskKey(task_id) for task_id in options.task_ids & had]
            tasks = Selection(keys, states=FAILURES if options.again == "failed" else None)
            submit.submit(db, record, events.Clear(task_selection.in_run(db, record, tasks).keys, actor.name))
            record = runs.by_id(db, record.id) or record
        if record.state.finished and wanted - had:
            submit.submit(db, record, events.QueueRun(actor.name))
            record = runs.by_id(db, record.id) or record
        if record.state is RunState.QUEUED and not submit.holder_of(record):
            backfill_runs.clear_if_enqueued(db, record)
            runs.update(db, record, owner=driver.owner)
            return record, versions.save(db, _adapted(version.graph, wanted | had, options.pool), version.file)
        return record, versions.load(db, record.version_id) if driver.claim(record) else None


def with_needed(graph: Graph, task_ids: list[str], *, upstream: bool) -> frozenset[str]:
    """Adds the tasks that the named ones are mapped over and, with `upstream`, all their upstream tasks."""
    kept = set(task_ids) | (Topology(graph).ancestors(task_ids) if upstream else set())
    for task in reversed(graph.tasks):
        if task.task_id in kept and task.expansion:
            kept.update(lengths.sources(graph.expansions[task.expansion]))
    return frozenset(kept)


def _adapted(graph: Graph, kept: frozenset[str] | None, pool: str | None) -> Graph:
    kept = kept or frozenset(task.task_id for task in graph.tasks)
    tasks = tuple(
        replace(
            task,
            upstream=tuple(parent for parent in task.upstream if parent in kept),
            claim=replace(task.claim, pool=pool or task.claim.pool),
        )
        for task in graph.tasks
        if task.task_id in kept
    )
    labels = tuple(label for label in graph.labels if {label.upstream, label.downstream} <= kept)
    return replace(graph, tasks=tasks, labels=labels)
