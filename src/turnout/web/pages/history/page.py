"""The History page of a DAG: the calendar of its runs, and its durations over time."""

import time

from fastapi import Request, Response

from turnout.web.app_state import Db
from turnout.web.pages import heading
from turnout.web.pages.history import axis, calendar, durations, run_window, task_order
from turnout.web.pages.history.row_page import RowPage
from turnout.web.pages.history.run_window import Wanted
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import page, page_router

router = page_router()

_RUNS, _ROWS = 60, 40


@router.get(f"{DAG}/history", dependencies=LIVE)
def history(
    request: Request, db: Db, dag_id: DagId, wanted: Wanted, task: str = "", q: str = "", row: str = ""
) -> Response:
    """`task` is the one in the large chart, and `row` the first in the table."""
    dag, window = heading.of_dag(request, db, dag_id), run_window.of(request, db, dag_id, wanted, _RUNS)
    runs = window.runs
    task_ids = [each for each in task_order.chain_by_chain(dag.graph) if q.strip().casefold() in each.casefold()]
    paging = RowPage.of(request, task_ids, row, _ROWS)
    shown = task_ids[paging.start : paging.end]
    series = durations.of_tasks(db, runs, [*shown, task] if task else shown)
    chart = series[task] if task else durations.of_runs(runs)
    last_date = runs[-1].logical_date if runs else dag.next_run or time.time()
    return page(
        request,
        "history/history.html",
        dag=dag,
        window=window,
        calendar=calendar.around(db, dag_id, dag.record, wanted.position[0] if wanted.position else last_date),
        chart=chart,
        ticks=axis.ticks(chart.longest or 1),
        rows={task_id: series[task_id] for task_id in shown},
        paging=paging,
        task=task,
        q=q,
    )
