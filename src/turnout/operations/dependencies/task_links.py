"""Reading what a try has left: its extra links, and the runs of another DAG that it concerns."""

import contextlib
from collections.abc import Collection
from urllib.parse import urlsplit

import msgspec

from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.core.task_links import EXTRA_LINKS_KEY, OTHER_RUNS_KEY, OtherRuns, TaskOfRun
from turnout.secrets import masked_values
from turnout.store.db.database import Database
from turnout.store.dependencies import links


def other_runs(
    db: Database, run: RunRecord, task_ids: Collection[str] | None, map_index: int | None, most: int
) -> list[tuple[TaskKey, TaskState, OtherRuns]]:
    found = []
    for key, state, value in links.find(db, run.id, OTHER_RUNS_KEY, task_ids, map_index, most):
        with contextlib.suppress(msgspec.DecodeError):
            found.append((key, state, msgspec.json.decode(value, type=OtherRuns)))
    return found


def waiting_for(db: Database, run: RunRecord) -> list[TaskOfRun]:
    """The sensors that wait for the run now."""
    found = []
    for task, value in links.waiters(db, run.dag_id):
        with contextlib.suppress(msgspec.DecodeError):
            other = msgspec.json.decode(value, type=OtherRuns)
            if other.dag_id == run.dag_id and any(round(each, 6) == round(run.logical_date, 6) for each in other.dates):
                found.append(task)
    return found


def extra_links(db: Database, run: RunRecord, task: TaskKey) -> dict[str, str | None]:
    """The address of each by its name. It is None if the link gave none, or one that is not safe to follow."""
    for each in links.find(db, run.id, EXTRA_LINKS_KEY, [task.task_id], task.map_index, 1):
        with contextlib.suppress(msgspec.DecodeError):
            stored = msgspec.json.decode(each.value, type=dict[str, str | None])
            return {name: _followable(address) for name, address in sorted(stored.items())}
    return {}


def _followable(address: str | None) -> str | None:
    """A browser drops tabs and line breaks, so with one of them `javascript:` could pass for a relative address."""
    if not (address := (address or "").strip()) or not address.isprintable():
        return None
    try:
        return str(masked_values.hidden(address)) if urlsplit(address).scheme in ("", "http", "https") else None
    except ValueError:
        return None
