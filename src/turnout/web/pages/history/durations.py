"""How long a DAG's runs, and each of its tasks, took from run to run."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from turnout.analysis.drawing.display_state import DisplayState
from turnout.core.records import RunRecord
from turnout.store import page_queries
from turnout.store.db.database import Database
from turnout.web.pages.render import glyph_of, seconds_of

# A small chart gives each run this width, and is this high.
_STEP, _HEIGHT = 6, 24


class Point(NamedTuple):
    run: RunRecord
    # The run's place among those that are shown.
    place: int
    seconds: float
    state: str


class Series(NamedTuple):
    """It has a point for each run in which the task ran and has ended."""

    points: list[Point]

    @property
    def median(self) -> float | None:
        return statistics.median(each.seconds for each in self.points) if self.points else None

    @property
    def longest(self) -> float | None:
        return max((each.seconds for each in self.points), default=None)

    @property
    def latest(self) -> float | None:
        return self.points[-1].seconds if self.points else None

    @property
    def failures(self) -> int:
        return sum(each.state == "failed" for each in self.points)

    def bars(self, *, failed: bool) -> str:
        """One SVG path for all bars, since an element for each would make up most of the page's size."""
        scale = _HEIGHT / (self.longest or 1)
        points = (each for each in self.points if (each.state == "failed") == failed)
        return "".join(f"M{each.place * _STEP + 3} {_HEIGHT}v-{max(round(each.seconds * scale), 1)}" for each in points)

    def marks(self) -> str:
        """The path of a cross below each failure."""
        points = (each for each in self.points if each.state == "failed")
        return "".join(f"M{each.place * _STEP + 1} {_HEIGHT + 2}l4 4m0-4l-4 4" for each in points)


def of_runs(runs: Sequence[RunRecord]) -> Series:
    timed = ((run, place, seconds_of(run)) for place, run in enumerate(runs))
    return Series([Point(run, place, seconds, glyph_of(run)) for run, place, seconds in timed if seconds is not None])


def of_tasks(db: Database, runs: Sequence[RunRecord], task_ids: Sequence[str]) -> dict[str, Series]:
    """A mapped task counts from the start of its first index to the end of its last."""
    displays: dict[tuple[str, int], DisplayState] = defaultdict(DisplayState)
    for each in page_queries.task_counts(db, [run.id for run in runs], task_ids):
        displays[each.task_id, each.run].add(each.state, each.instances, each.started_at, each.ended_at)

    def series(task_id: str) -> Series:
        found = ((run, place, displays.get((task_id, run.id))) for place, run in enumerate(runs))
        return Series(
            [
                Point(run, place, each.seconds, each.state)
                for run, place, each in found
                if each and each.seconds is not None
            ]
        )

    return {task_id: series(task_id) for task_id in task_ids}
