"""The timeline of a run: its critical path, and when each task waited and worked."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from fastapi import Request, Response

from turnout.analysis.timing.report import NOTABLE_SECONDS, wait_in_words
from turnout.analysis.why.reader import ON_PAGE
from turnout.core.graph import TaskSpec
from turnout.core.states import TaskKey, TaskState
from turnout.operations.dags import stored
from turnout.operations.runs import lateness
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.store.alerts import misses
from turnout.store.task_data import rendered
from turnout.web.app_state import Db
from turnout.web.pages.history import axis, lanes, run_heading
from turnout.web.pages.history.row_page import RowPage
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router

router = page_router()

_ROWS, _MOST_STRETCHES, _MOST_STEPS = 100, 1200, 10
_MOST_COMPARED_CHANGES = 3000


@router.get(f"{RUN}/timeline", dependencies=LIVE)
def timeline(
    request: Request,
    db: Db,
    dag_id: DagId,
    run_id: RunId,
    show: Literal["", "critical"] = "",
    row: str = "",
    start: Number = 0,
) -> Response:
    """`row` names the first row. `start` is its offset, as older links have it."""
    run = stored.run(db, dag_id, run_id)
    evidence = replace(evidence_of(db, run, ON_PAGE), name="This run")
    report, now = lateness.of_evidence(db, run, evidence, most_changes=_MOST_COMPARED_CHANGES), time.time()
    specs, clock = evidence.topology.tasks, lanes.RunClock(evidence.changes_of(None))
    critical = {step.key for step in report.steps}
    begun = dict.fromkeys(each.key for each in evidence.history if each.key and each.state is not TaskState.PENDING)
    keys = [key for key in begun if not show or key in critical]
    paging = RowPage.of(request, list(map(str, keys)), row, _ROWS, start)
    shown = keys[paging.start : paging.end]
    longest = {step.key for step in sorted(report.steps, key=lambda step: -sum(step.times))[:_MOST_STEPS]}
    missed = misses.of_run(db, run.id)
    seconds = max(clock.at(now), 0.001)
    return page(
        request,
        "timeline.html",
        **run_heading.of(request, db, run),
        report=report,
        steps=[step for step in report.steps if step.key in longest],
        critical=critical,
        lanes={key: lanes.of_task(_spec(specs, key), evidence.changes_of(key), clock, now) for key in shown},
        names=rendered.names(db, run.id, {key.task_id for key in shown}),
        slas={each.task_id: each.due_at for each in missed},
        deadlines=[(each, clock.at(each.due_at)) for each in missed if clock.counts(each.due_at)],
        clock=clock,
        now=now,
        seconds=seconds,
        ticks=axis.ticks(seconds),
        most_stretches=_MOST_STRETCHES // max(len(shown), 1),
        notable=NOTABLE_SECONDS,
        wait_in_words=wait_in_words,
        paging=paging,
        show=show,
    )


def _spec(specs: Mapping[str, TaskSpec], key: TaskKey) -> TaskSpec:
    """The run may have moved to a version of its DAG that lacks the task."""
    return specs.get(key.task_id) or TaskSpec(task_id=key.task_id)
