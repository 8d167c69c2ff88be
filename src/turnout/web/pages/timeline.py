"""The timeline of a run: when each task waited, and when it ran."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request, Response

from turnout.core.events import Change
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.dags import stored
from turnout.store import changes
from turnout.web.app_state import Db
from turnout.web.pages import heading
from turnout.web.pages.links import RUN, DagId, RunId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router

router = page_router()

_ROWS, _MOST_SPANS, _MOST_TICKS = 200, 40, 8
_ROUND_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)


class LaneSpan(NamedTuple):
    """A stretch of time in which a task waited or ran. Times are seconds since the run began."""

    start: float
    end: float
    state: str
    # Whether the task was running. If so, `state` is the state that it ended in.
    is_work: bool


class Lane(NamedTuple):
    """A task's row of the timeline. `state` is its latest, which it has had `since` then."""

    spans: list[LaneSpan]
    state: str
    since: float


@router.get(f"{RUN}/timeline", dependencies=LIVE)
def timeline(request: Request, db: Db, dag_id: DagId, run_id: RunId, start: Number = 0) -> Response:
    run = stored.run(db, dag_id, run_id)
    lanes, seconds = lanes_of(changes.of_run(db, run.id), time.time())
    seconds = max(seconds, 0.001)
    step = next((each for each in _ROUND_SECONDS if each * _MOST_TICKS >= seconds), None)
    step = step or 3600 * math.ceil(seconds / 3600 / _MOST_TICKS)
    return page(
        request,
        "timeline.html",
        **heading.of_run(request, db, run),
        lanes=list(lanes.items())[start : start + _ROWS],
        seconds=seconds,
        ticks=[step * number for number in range(math.ceil(seconds / step))],
        most_spans=_MOST_SPANS,
        paging=(start, _ROWS, len(lanes)),
    )


def lanes_of(history: Sequence[Change], now: float) -> tuple[dict[TaskKey, Lane], float]:
    """Time counts only while the run is running. Otherwise, a clearing a week later would shrink all other spans."""
    lanes: dict[TaskKey, Lane] = {}
    elapsed, running_since = 0.0, None

    def clock(at: float) -> float:
        return elapsed + (0 if running_since is None else at - running_since)

    for change in history:
        at = clock(change.at)
        if change.key is None:
            elapsed, running_since = at, change.at if change.state is RunState.RUNNING else None
            continue
        spans, state, since = lanes.get(change.key) or Lane([], TaskState.PENDING, at)
        if state == TaskState.RUNNING:
            spans.append(LaneSpan(since, at, change.state, is_work=True))
        elif _is_waiting(state):
            spans.append(LaneSpan(since, at, state, is_work=False))
        lanes[change.key] = Lane(spans, change.state, at)
    for spans, state, since in lanes.values():
        if state == TaskState.RUNNING or _is_waiting(state):
            spans.append(LaneSpan(since, clock(now), state, state == TaskState.RUNNING))
    return lanes, clock(now)


def _is_waiting(state: str) -> bool:
    return not TaskState(state).finished and state != TaskState.PENDING
