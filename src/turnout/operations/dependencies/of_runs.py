"""Sentences that tie a run to others: what started it, and what its tasks have started, updated or waited for."""

from collections.abc import Collection, Iterator

from turnout.analysis.why.explanation import Sentence
from turnout.analysis.why.reader import Reader
from turnout.core.reasons import Triggered
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.core.task_links import TaskOfRun
from turnout.operations.dependencies import awaited_runs, mentions, task_links
from turnout.operations.dependencies.mentions import Parts, joined, sentence
from turnout.store import asset_searches, runs, versions
from turnout.store.asset_searches import Effect
from turnout.store.db.database import Database
from turnout.store.db.visibility import HIDDEN_DAG
from turnout.store.dependencies import links
from turnout.store.searches import Condition, Search

_MOST_SENTENCES, _MOST_EFFECTS = 5, 3
# An event is stored with the end of its task, which a worker's clock may have timed.
_LEEWAY_SECONDS = 60


def of_run(db: Database, reader: Reader, run: RunRecord) -> list[Sentence]:
    return [*_origins(db, reader, run), *of_tasks(db, reader, run, None), *_waiters(db, run)]


def of_tasks(
    db: Database, reader: Reader, run: RunRecord, task_ids: Collection[str] | None, map_index: int | None = None
) -> list[Sentence]:
    return [*waits_and_triggers(db, reader, run, task_ids, map_index), *_updates(db, run, task_ids, map_index)]


def waits_and_triggers(
    db: Database, reader: Reader, run: RunRecord, task_ids: Collection[str] | None, map_index: int | None = None
) -> Iterator[Sentence]:
    found = task_links.other_runs(db, run, task_ids, map_index, _MOST_SENTENCES + 1)
    for each in found[:_MOST_SENTENCES]:
        yield from (link.sentence for link in awaited_runs.links(db, reader, run, *each))
    if found[_MOST_SENTENCES:]:
        yield sentence("More tasks have started runs or wait for some. Ask about one of them to see its own.")


def _waiters(db: Database, run: RunRecord) -> Iterator[Sentence]:
    waiting = task_links.waiting_for(db, run)
    for each in waiting[:_MOST_SENTENCES]:
        yield sentence(*_task_of_run(db, each.dag_id, each.run_id, each.task), " waits for this run.")
    if more := len(waiting[_MOST_SENTENCES:]):
        yield sentence(f"So {'does 1 more task' if more == 1 else f'do {more:,} more tasks'}.")


def _origins(db: Database, reader: Reader, run: RunRecord) -> Iterator[Sentence]:
    """What started the run and, for as long as that was one other run, what started that."""
    subject: Parts = ["The run"]
    seen = {run.id}
    while len(seen) <= _MOST_SENTENCES:
        said, source = _origin(db, reader, run, subject)
        yield from said
        if not source or not (earlier := runs.get(db, source.dag_id, source.run_id)) or earlier.id in seen:
            return
        run, subject = earlier, ["That run of ", mentions.dag(earlier.dag_id)]
        seen.add(run.id)


def _origin(db: Database, reader: Reader, run: RunRecord, subject: Parts) -> tuple[list[Sentence], TaskOfRun | None]:
    if run.triggered_by == "operator":
        first = links.first_reason(db, run.id)
        if isinstance(first, Triggered) and (source := first.source):
            task = _task_of_run(db, source.dag_id, source.run_id, source.task)
            return [sentence(*subject, " was started by ", *task, ".")], source
    if run.run_type not in ("asset_triggered", "dataset_triggered"):
        return [], None
    events, count = asset_searches.last_events_of_run(db, run.id, _MOST_SENTENCES)
    said, source = [], None
    for place, (_, record) in enumerate(events):
        opening = [*subject, " was started by an update of "] if not place else ["It also follows an update of "]
        maker: Parts = [f"posted at {reader.time(record.at)}"]
        if record.source_dag_id and record.source_run_id and record.source_task:
            source = TaskOfRun(record.source_dag_id, record.source_run_id, record.source_task)
            maker = ["made by ", *_task_of_run(db, source.dag_id, source.run_id, source.task)]
        elif record.source_dag_id == HIDDEN_DAG:
            maker = ["made by a DAG that you may not see"]
        said.append(sentence(*opening, mentions.asset(db, record.event.asset), ", ", *maker, "."))
    if more := count - len(events):
        said.append(sentence(f"It also follows updates of {more:,} more."))
    return said, source if count == 1 else None


def _task_of_run(db: Database, dag_id: str, run_id: str, task: TaskKey) -> Parts:
    if not runs.get(db, dag_id, run_id):
        return [f"{task} in the run {run_id} of ", mentions.dag(dag_id), ", which is not stored"]
    return [mentions.task(dag_id, run_id, task), " in ", *mentions.run(dag_id, run_id)]


def _updates(
    db: Database, run: RunRecord, task_ids: Collection[str] | None, map_index: int | None
) -> Iterator[Sentence]:
    """Events have no index by their source, so they are looked for around the times at which the tasks ended."""
    producers = [task.task_id for task in versions.load(db, run.version_id).graph.tasks if task.outlets]
    if not (producers := [each for each in producers if task_ids is None or each in task_ids]):
        return
    ended = [each for each in runs.instances(db, run.id, producers) if each.state is TaskState.SUCCESS]
    if not (times := [each.ended_at for each in ended if each.ended_at and map_index in (None, each.map_index)]):
        return
    conditions = [
        Condition("timestamp", "gte", min(times) - _LEEWAY_SECONDS),
        Condition("timestamp", "lte", max(times) + _LEEWAY_SECONDS),
        Condition("source_dag_id", "in", [run.dag_id]),
        Condition("source_run_id", "in", [run.run_id]),
        Condition("source_task_id", "in", producers),
        *[Condition("source_map_index", "in", [map_index])] * (map_index is not None),
    ]
    events, count = asset_searches.find_events(db, Search(conditions, ["-id"], _MOST_SENTENCES))
    effects = asset_searches.effects(db, [each.id for each in events], _MOST_EFFECTS)
    for event_id, record in reversed(events):
        assert record.source_task is not None
        task, asset = mentions.task(run.dag_id, run.run_id, record.source_task), mentions.asset(db, record.event.asset)
        yield sentence(task, " updated ", asset, *_effects(effects[event_id]), ".")
    if more := count - len(events):
        yield sentence(f"There {'was 1 more update' if more == 1 else f'were {more:,} more updates'} of assets.")


def _effects(effects: list[Effect]) -> Parts:
    started = joined((mentions.run(each.dag_id, each.run.run_id) for each in effects if each.run), "and")
    queued = joined(([mentions.dag(each.dag_id)] for each in effects if not each.run), "and")
    clauses = [[verb, *named] for verb, named in [("started ", started), ("is queued for ", queued)] if named]
    if effects and (more := effects[0].among - len(effects)):
        clauses.append([f"reached {more:,} more DAG{'s' * (more > 1)}"])
    return [", which ", *joined(clauses, "and")] if clauses else []
