"""The grid: a DAG's tasks down, and its runs across."""

import statistics
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fastapi import Request, Response

from turnout.analysis.drawing import outline
from turnout.analysis.drawing.display_state import DisplayState
from turnout.analysis.drawing.outline import Box
from turnout.analysis.summary import duration
from turnout.analysis.why import sentences
from turnout.analysis.why.reader import ON_PAGE
from turnout.core.graph import Graph, TaskSpec
from turnout.core.reasons import Decided
from turnout.core.records import RunRecord
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store import page_queries, versions
from turnout.store.db.database import Database
from turnout.web.app_state import Db
from turnout.web.pages import heading, links, old_links
from turnout.web.pages.folded_groups import Folding, Toggled
from turnout.web.pages.history import run_window, task_order
from turnout.web.pages.history.row_page import RowPage
from turnout.web.pages.history.run_window import Wanted
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE, RUNS_IN_VIEW
from turnout.web.pages.render import Number, page, page_router, redirect, seconds_of

router = page_router()

_ROWS = 40
# If a failed task is further down than this, or in a folded group, the failed tasks are repeated at the top.
_ROWS_IN_SIGHT, _MOST_REPEATED = 12, 5


class Cell(NamedTuple):
    state: str
    hint: str
    link: str
    # For a branch: the letter that stands for what it returned.
    arm: str | None


@dataclass
class Row:
    """A row of the grid: a task, a folded group, or the header of an open group, which has no tasks."""

    box: Box
    depth: int
    cells: list[Cell | None] = field(default_factory=list)
    arms: dict[str, str] = field(default_factory=dict)
    usual_seconds: float | None = None
    is_former: bool = False


@router.get(DAG, dependencies=LIVE)
def grid(
    request: Request,
    db: Db,
    dag_id: DagId,
    wanted: Wanted,
    toggled: Toggled = None,
    q: str = "",
    show: Literal["", "failed"] = "",
    start: Number = 0,
    row: str = "",
) -> Response:
    """`row` names the first row. `start` is its offset, as older links have it."""
    if address := old_links.of_named_run(request, db, dag_id, "grid"):
        return redirect(address)
    dag, window = heading.of_dag(request, db, dag_id), run_window.of(request, db, dag_id, wanted, RUNS_IN_VIEW)
    runs, folding, text = window.runs, Folding(request, dag.graph, toggled), q.strip().casefold()
    failures = [each for each in _failed_rows(db, dag.graph, runs) if text in each.box.id.casefold()]
    rows = failures
    if not show:
        former = [each for each in _former_rows(db, dag.graph, runs) if text in each.box.id.casefold()]
        rows = [*_rows(dag.graph, folding, text), *former]
    paging = RowPage.of(request, [each.box.id for each in rows], row, _ROWS, start)
    shown = rows[paging.start : paging.end]
    in_sight = {each.box.id for each in shown[:_ROWS_IN_SIGHT]}
    repeated = [] if show or all(each.box.id in in_sight for each in failures) else failures[:_MOST_REPEATED]
    _fill(db, shown, runs)
    _fill(db, repeated, runs)
    return page(
        request,
        "grid.html",
        dag=dag,
        window=window,
        runs=runs,
        rows=shown,
        repeated=repeated,
        failures=len(failures),
        folding=folding,
        longest=max((seconds_of(run) or 0 for run in runs), default=0),
        verdict=sentences.of_run(evidence_of(db, runs[-1], ON_PAGE)) if runs else None,
        paging=paging,
        q=q,
        show=show,
    )


def _rows(graph: Graph, folding: Folding, wanted: str) -> Iterator[Row]:
    """Yields the rows with upstream tasks first, and with each group's tasks together."""
    order = task_order.chain_by_chain(graph)
    unsorted = outline.outline(graph, () if wanted else folding.folded).boxes
    boxes = sorted(unsorted, key=lambda box: order[box.task_ids[0]])
    first: dict[str, int] = {}
    places = {
        box: [*(first.setdefault(group, number) for group in folding.ways[box.group]), number]
        for number, box in enumerate(boxes)
        if wanted in box.id.casefold()
    }
    opened: set[str] = set()
    for box in sorted(places, key=places.__getitem__):
        way = folding.ways[box.group]
        for depth, group in enumerate(way):
            if group not in opened:
                opened.add(group)
                parent = way[depth - 1] if depth else None
                yield Row(Box(group, outline.short_name(group, parent), "", parent, (), is_group=True), depth)
        yield Row(box, len(way))


def _former_rows(db: Database, graph: Graph, runs: Sequence[RunRecord]) -> list[Row]:
    """The tasks that these runs have, and the DAG no longer has."""
    former = set(versions.task_ids(db, [graph.dag_id])) - {task.task_id for task in graph.tasks}
    found = former & {each.task_id for each in page_queries.task_counts(db, [run.id for run in runs], former)}
    return [_plain_row(task_id, None) for task_id in sorted(found)]


def _failed_rows(db: Database, graph: Graph, runs: Sequence[RunRecord]) -> list[Row]:
    """The tasks that failed in these runs, those of the latest run first."""
    age, specs = {run.id: -number for number, run in enumerate(runs)}, {task.task_id: task for task in graph.tasks}
    failed = sorted((age[run], task_id) for run, task_id in page_queries.failed_tasks(db, age))
    return [_plain_row(task_id, specs.get(task_id)) for task_id in dict.fromkeys(task_id for _, task_id in failed)]


def _plain_row(task_id: str, spec: TaskSpec | None) -> Row:
    """A row outside any group. There is no spec for a task that the DAG no longer has."""
    note, is_mapped = (outline.note_on(spec), bool(spec.expansion)) if spec else ("no longer in the DAG", False)
    return Row(Box(task_id, task_id, note, None, (task_id,), is_mapped=is_mapped), 0, is_former=not spec)


def _fill(db: Database, rows: Sequence[Row], runs: Sequence[RunRecord]) -> None:
    if not rows:
        return
    run_ids, task_ids = [run.id for run in runs], [task_id for row in rows for task_id in row.box.task_ids]
    row_of = {task_id: number for number, row in enumerate(rows) for task_id in row.box.task_ids}
    displays: dict[tuple[int, int], DisplayState] = defaultdict(DisplayState)
    for run_id, task_id, state, count, started_at, ended_at in page_queries.task_counts(db, run_ids, task_ids):
        if task_id in row_of:
            displays[row_of[task_id], run_id].add(state, count, started_at, ended_at)
    decisions = page_queries.decisions(db, run_ids, [row.box.id for row in rows if not row.box.is_group])
    addresses = [links.run(run) for run in runs]
    for number, row in enumerate(rows):
        box, of_row = row.box, [displays.get((number, run.id)) for run in runs]
        decided = [None if box.is_group or box.is_mapped else decisions.get((run.id, box.id)) for run in runs]
        # The arms are sorted, so that each keeps its letter as runs come and go.
        arms = sorted({_arm(each) for each in decided if each})
        row.arms = dict(zip(arms, string.ascii_uppercase, strict=False))
        selection = links.to("", task=None if box.is_group else box.id)
        row.cells = [
            _cell(display, decision, row, address + selection) if display else None
            for display, decision, address in zip(of_row, decided, addresses, strict=True)
        ]
        seconds = [each.seconds for each in of_row if each and each.seconds is not None]
        row.usual_seconds = statistics.median(seconds) if seconds else None


def _cell(display: DisplayState, decided: Decided | None, row: Row, link: str) -> Cell:
    hint = display.in_words() + ("" if display.seconds is None else f" in {duration(display.seconds)}")
    if not decided:
        return Cell(display.state, hint, link, None)
    return Cell(display.state, f"{hint}, and returned {decided.returned}", link, row.arms.get(_arm(decided)))


def _arm(decided: Decided) -> str:
    return decided.returned.replace("'", "").strip("[]") or "nothing"
