"""What a sensor on another DAG waits for, and how that stands now."""

from collections.abc import Iterator

from turnout.analysis.why.explanation import Mention, Sentence
from turnout.analysis.wording import awaited_part, clock, did
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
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


def sentences(db: Database, task: Mention, state: TaskState, other: OtherRuns) -> Iterator[Sentence]:
    """Of many dates, those with no run come first, and then those whose runs have not succeeded."""
    verb = " waited for " if state.finished else " waits for "
    found = run_dates.find(db, other.dag_id, other.dates)
    by_need = sorted(other.dates, key=lambda date: (date in found, date in found and found[date].state in other.states))
    for date in by_need[:_MOST_NAMED]:
        yield sentence(task, verb, *(_present(db, found[date], other) if date in found else _absent(db, date, other)))
    if more := len(by_need[_MOST_NAMED:]):
        yield sentence(task, verb, f"{more:,} more of its runs too.")


def _present(db: Database, run: RunRecord, other: OtherRuns) -> Parts:
    named = mentions.run(run.dag_id, run.run_id)
    if not (part := awaited_part(other)):
        return [*named, f", which {STATUS[run.state]}."]
    graph = versions.load(db, run.version_id).graph
    task_ids = [task.task_id for task in graph.tasks_in(other.group)] if other.group else other.task_ids
    known = {task.task_id for task in graph.tasks}
    if lacking := next((each for each in task_ids if each not in known), None if task_ids else part):
        return [f"{part} in ", *named, f", which lacks {lacking}."]
    instances = runs.instances(db, run.id, task_ids) or [TaskInstanceRecord(task_id=each) for each in task_ids]
    unmet = [each for each in instances if each.state.public not in other.states] or instances
    facts: list[Parts] = [
        [mentions.task(run.dag_id, run.run_id, each.key), f" {did(each.state)}"] for each in unmet[:_MOST_NAMED]
    ]
    return [f"{part} in ", *named, ": ", *joined(facts, "and"), "."]


def _absent(db: Database, date: float, other: OtherRuns) -> Parts:
    dag, nearest = dags.get(db, other.dag_id), _nearest(db, other.dag_id, date)
    if not (dag or nearest):
        return [f"a run of {other.dag_id} at {clock(date)}, and there is no such DAG."]
    parts: Parts = ["a run of ", mentions.dag(other.dag_id), f" at {clock(date)}, and there is none at that date."]
    if nearest:
        named = Mention(nearest.run_id, nearest.dag_id, nearest.run_id)
        parts += [" The nearest is ", named, f", at {clock(nearest.logical_date)}."]
    return [*parts, " That DAG is paused." if dag and dag.is_paused else ""]


def _nearest(db: Database, dag_id: str, date: float) -> RunRecord | None:
    later = Search([Condition("dag_id", "in", [dag_id]), Condition("logical_date", "gt", date)], ["logical_date"], 1)
    around = [*runs.find(db, dag_id, before=date, limit=1), *searches.find_runs(db, later)]
    return min(around, key=lambda run: abs(run.logical_date - date), default=None)
