"""The table that a run ends with."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from turnout.analysis.wording import brief
from turnout.core import reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState

COLORS = {"success": "green", "failed": "red", "upstream_failed": "yellow", "skipped": "magenta"}
_MOST_ROWS = 100


class _Row(NamedTuple):
    task: str
    state: TaskState
    time: str
    why: str


def table(run: RunRecord, instances: Sequence[TaskInstanceRecord]) -> str:
    rows = list(_rows(instances))
    shown = rows if len(rows) <= _MOST_ROWS else [row for row in rows if row.state is not TaskState.SUCCESS]
    lines = _aligned(shown[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        lines.append(f"For every task: turnout tasks states-for-dag-run {run.dag_id} {run.run_id}")
    return "\n".join(["", *lines, "", verdict(run, instances), ""])


def untimed(instances: Sequence[TaskInstanceRecord]) -> list[str]:
    """The lines of the table for a simulated run, in which nothing takes time."""
    return _aligned([row._replace(time="") for row in _rows(instances)])


def verdict(run: RunRecord, instances: Sequence[TaskInstanceRecord]) -> str:
    counts = Counter(instance.state for instance in instances)
    tally = ", ".join(f"{counts[state]:,} {state}" for state in TaskState if counts[state]) or "no tasks"
    took = f" in {duration(run.ended_at - run.started_at)}" if run.ended_at and run.started_at else ""
    ended = click.style("succeeded" if run.state is RunState.SUCCESS else "failed", fg=COLORS[run.state], bold=True)
    line = f"{run.dag_id} {run.run_id} {ended}{took} ({tally})"
    if run.state is RunState.SUCCESS:
        return f"{line}, although {caveat}." if (caveat := hidden_failures(run)) else f"{line}."
    if not run.reason or isinstance(run.reason, reasons.LeavesEnded):
        return f"{line}."
    return f"{line}: {brief(run.reason)}."


def hidden_failures(run: RunRecord) -> str | None:
    """The caveat to show with a successful run in which some tasks failed."""
    if run.state is RunState.SUCCESS and isinstance(run.reason, reasons.LeavesEnded) and run.reason.failed:
        return brief(run.reason)
    return None


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    hours, rest = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {rest} min" if rest else f"{hours:,} h"


def _why(instance: TaskInstanceRecord) -> str:
    tries = f"try {instance.try_number}" if instance.try_number > 1 else ""
    is_plain = instance.state is TaskState.SUCCESS and not isinstance(instance.reason, reasons.Decided)
    return ": ".join(filter(None, [tries, "" if is_plain or not instance.reason else brief(instance.reason)]))


def _rows(instances: Sequence[TaskInstanceRecord]) -> Iterator[_Row]:
    """Neighbouring indexes of a mapped task share a row if they ended alike."""
    grouped = itertools.groupby(instances, lambda each: (each.task_id, each.state, _why(each)))
    for (task_id, state, why), alike in grouped:
        first, *others = group = list(alike)
        name = f"{task_id}[{first.map_index}-{others[-1].map_index}]" if others else str(first.key)
        spans = [(ti.started_at, ti.ended_at) for ti in group if ti.launch and ti.started_at and ti.ended_at]
        took = duration(max(end for _, end in spans) - min(start for start, _ in spans)) if spans else ""
        yield _Row(name, state, took, why)


def _aligned(rows: Sequence[_Row]) -> list[str]:
    task, state, time = (max([len(row[column]) for row in rows], default=0) for column in range(3))
    return [
        f"{row.task:{task}}  {click.style(f'{row.state:{state}}', fg=COLORS.get(row.state))}  "
        f"{f'{row.time:>{time}}  ' if time else ''}{row.why}".rstrip()
        for row in rows
    ]
