"""The runs of another DAG that a task has started or waits for, and how they stand now."""

from collections.abc import Iterator
from typing import NamedTuple

from turnout.analysis.why.explanation import Mention, Sentence
from turnout.analysis.why.reader import Reader
from turnout.analysis.wording import awaited_part, did
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.core.task_links import OtherRuns
from turnout.operations.dependencies import mentions
from turnout.operations.dependencies.mentions import Parts, joined, sentence
from turnout.store import dags, runs, searches, versions
from turnout.store.db.database import Database
from turnout.store.dependencies import run_dates
from turnout.store.searches import Condition, Search

STATUS = {
    RunState.QUEUED: "is queued",
    RunState.RUNNING: "is running",
    RunState.SUCCESS: "succeeded",
    RunState.FAILED: "failed",
}
_MOST_NAMED = 3
_DID = {"started": "started", "cleared": "cleared and restarted", "found": "started no run, since it found"}


class Link(NamedTuple):
    """A sentence that leads to a DAG: to a run, some of its tasks, a date with no run, or else its next run."""

    sentence: Sentence
    dag_id: str
    date: float | None = None
    run: RunRecord | None = None
    tasks: tuple[TaskKey, ...] = ()
    # False if nothing at the other end holds the task up, or made it fail.
    is_cause: bool = True


def links(
    db: Database, reader: Reader, run: RunRecord, key: TaskKey, state: TaskState, other: OtherRuns
) -> Iterator[Link]:
    """Of many dates, those with no run come first, and then those whose runs have not succeeded."""
    task = mentions.task(run.dag_id, run.run_id, key)
    if not db.shows(other.dag_id):
        said = sentence(task, " depends on a run of a DAG that you may not see.")
        yield Link(said, other.dag_id, is_cause=state is not TaskState.SUCCESS)
        return
    if other.run_id is not None and other.relation != "awaits":
        yield _started(db, [task, f" {_DID[other.relation]} "], other.run_id, other)
        return
    opening: Parts = [task, " waited for " if state.finished else " waits for "]
    found = run_dates.find(db, other.dag_id, other.dates)
    by_need = sorted(other.dates, key=lambda date: (date in found, date in found and found[date].state in other.states))
    for date in by_need[:_MOST_NAMED]:
        yield _present(db, opening, found[date], other) if date in found else _absent(db, reader, opening, date, other)
    if more := len(by_need[_MOST_NAMED:]):
        yield Link(sentence(*opening, f"{more:,} more of its runs too."), other.dag_id, is_cause=False)


def _started(db: Database, opening: Parts, run_id: str, other: OtherRuns) -> Link:
    if not (run := runs.get(db, other.dag_id, run_id)):
        said = sentence(*opening, f"the run {run_id} of ", mentions.dag(other.dag_id), ", which has been deleted.")
        return Link(said, other.dag_id, is_cause=False)
    said = sentence(*opening, *mentions.run(other.dag_id, run_id), f", which {STATUS[run.state]}.")
    return Link(said, other.dag_id, run=run, is_cause=other.relation != "found" and run.state is not RunState.SUCCESS)


def _present(db: Database, opening: Parts, run: RunRecord, other: OtherRuns) -> Link:
    named = mentions.run(run.dag_id, run.run_id)
    if not (part := awaited_part(other)):
        said = sentence(*opening, *named, f", which {STATUS[run.state]}.")
        return Link(said, run.dag_id, run=run, is_cause=run.state not in other.states)
    graph = versions.load(db, run.version_id).graph
    task_ids = [task.task_id for task in graph.tasks_in(other.group)] if other.group else other.task_ids
    known = {task.task_id for task in graph.tasks}
    if lacking := next((each for each in task_ids if each not in known), None if task_ids else part):
        return Link(sentence(*opening, f"{part} in ", *named, f", which lacks {lacking}."), run.dag_id, is_cause=False)
    instances = runs.instances(db, run.id, task_ids) or [TaskInstanceRecord(task_id=each) for each in task_ids]
    unmet = [each for each in instances if each.state.public not in other.states]
    facts: list[Parts] = [
        [mentions.task(run.dag_id, run.run_id, each.key), f" {did(each.state)}"]
        for each in (unmet or instances)[:_MOST_NAMED]
    ]
    said = sentence(*opening, f"{part} in ", *named, ": ", *joined(facts, "and"), ".")
    return Link(said, run.dag_id, run=run, tasks=tuple(each.key for each in unmet), is_cause=bool(unmet))


def _absent(db: Database, reader: Reader, opening: Parts, date: float, other: OtherRuns) -> Link:
    dag_id, nearest = other.dag_id, _nearest(db, other.dag_id, date)
    if not (nearest or dags.get(db, dag_id)):
        said = sentence(*opening, f"a run of {dag_id} at {reader.date(date)}, and there is no such DAG.")
        return Link(said, dag_id, is_cause=False)
    parts: Parts = ["a run of ", mentions.dag(dag_id), f" at {reader.date(date)}, and there is none at that date."]
    if nearest:
        named = Mention(nearest.run_id, nearest.dag_id, nearest.run_id)
        parts += [" The nearest is ", named, f", at {reader.date(nearest.logical_date)}."]
    return Link(sentence(*opening, *parts), dag_id, date)


def _nearest(db: Database, dag_id: str, date: float) -> RunRecord | None:
    later = Search([Condition("dag_id", "in", [dag_id]), Condition("logical_date", "gt", date)], ["logical_date"], 1)
    around = [*runs.find(db, dag_id, before=date, limit=1), *searches.find_runs(db, later)]
    return min(around, key=lambda run: abs(run.logical_date - date), default=None)
