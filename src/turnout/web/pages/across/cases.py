"""The runs and tasks of a cause or of a pool, with what a page needs to link to them."""

from collections.abc import Iterable
from typing import NamedTuple

from turnout.core.records import RunRecord
from turnout.operations.overview.causes import Case
from turnout.store.across import listings, under_way
from turnout.store.db.database import Database


class Shown(NamedTuple):
    runs: dict[int, RunRecord]
    # Since when each case that is still going has been in its state.
    began: dict[Case, float | None]


def look_up(db: Database, cases: Iterable[Case]) -> Shown:
    of_runs = [(case.run, case) for case in cases if case.run]
    going = [(run, case) for run, case in of_runs if case.at is None]
    changed = under_way.last_changes(db, {run for run, _ in going}) if going else {}
    began = {case: changed.get((run, case.task.task_id if case.task else None)) for run, case in going}
    return Shown(listings.runs_by_id(db, {run for run, _ in of_runs}), began)
