"""What a preview of a clearing or a marking shows, for one run or for many."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnout.core.events import Mark, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import TaskState
from turnout.operations.runs import clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.version_choice import VersionChoice
from turnout.store import page_queries, versions
from turnout.store.across import under_way
from turnout.store.db.database import Database

_MOST_SHOWN, _RUNS_LOOKED_AT = 200, 25
_DECIDES = re.compile("branch|short_?circuit|approval", re.IGNORECASE)


class Preview(NamedTuple):
    # The first of `size` tasks, each with what happens to it.
    changes: list[tuple[RunRecord, TaskInstanceRecord, str]]
    size: int
    to_run: int
    runs: list[RunRecord]
    # For each run that goes on, the end of "the run ...", which says with which version.
    versions: list[tuple[RunRecord, str]]
    left_skipped: list[TaskInstanceRecord]
    paused_dags: list[str]
    paused_backfills: list[int]
    # The DAG and the id of each branch or short circuit that is marked as a success, and so skips nothing.
    undecided: list[tuple[str, str]]
    token: str


def of(db: Database, planned: Sequence[PlannedChange], choice: VersionChoice) -> Preview:
    changes = [(change.run, task, outcome) for change in planned for task, outcome in change.outcomes()]
    resumed = [change for change in planned if change.runs_tasks]
    paused = under_way.pauses(db)
    return Preview(
        changes=changes[:_MOST_SHOWN],
        size=len(changes),
        to_run=sum(len(change.preview.reset) + len(change.preview.added) for change in planned),
        runs=[change.run for change in planned if change.has_effect],
        versions=[(change.run, choice.describe(change.run, change.resume)) for change in resumed[:_MOST_SHOWN]],
        left_skipped=[task for change in planned for task in change.preview.left_skipped][:_MOST_SHOWN],
        paused_dags=sorted({change.run.dag_id for change in resumed} & paused.dags.keys()),
        paused_backfills=sorted(
            paused.backfills & {each.run.backfill_id for each in resumed if each.run.state.finished}
        ),
        undecided=sorted(set(_undecided(db, planned))),
        token=clear_and_mark.token_of(planned),
    )


def _undecided(db: Database, planned: Sequence[PlannedChange]) -> Iterator[tuple[str, str]]:
    """The graph does not say which tasks decide, and a preview must not wait for an import of the file.

    So a task counts if its operator's name says so, or if it has decided in a recent run.
    """
    marked: dict[int, set[str]] = defaultdict(set)
    for change in planned:
        if isinstance(change.request, Mark) and change.request.state is TaskState.SUCCESS and not change.ends_run:
            marked[change.run.version_id] |= {task.task_id for task in change.preview.marked}
    for version_id, task_ids in marked.items():
        graph = versions.load(db, version_id).graph
        recent = [run.id for run in page_queries.latest_runs(db, graph.dag_id, _RUNS_LOOKED_AT)]
        deciders = {task_id for _, task_id in page_queries.decisions(db, recent, sorted(task_ids))}
        deciders |= {task.task_id for task in graph.tasks if _DECIDES.search(task.operator)}
        yield from ((graph.dag_id, task_id) for task_id in deciders & task_ids)
