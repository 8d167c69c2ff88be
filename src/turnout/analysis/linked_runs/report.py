"""Linked runs as text and as data: each run, and each DAG that was not started."""

import json
from collections.abc import Iterable, Iterator

from turnout.analysis import outcomes
from turnout.analysis.linked_runs.playing import LinkedRun, LinkedRuns
from turnout.analysis.wording import did
from turnout.core import assets
from turnout.core.errors import listing
from turnout.secrets import masked_values


def as_text(played: LinkedRuns, dag_ids: Iterable[str]) -> str:
    absent = [f"{dag_id} is not started: {why}." for dag_id, why in _not_started(played, dag_ids).items()]
    tables = [f"{_title(run)}\n{outcomes.table_of_one(run, run.conf, f'{run.dag_id}:')}" for run in played.runs]
    return "\n\n".join(filter(None, [*tables, "\n".join(absent)]))


def as_data(played: LinkedRuns, dag_ids: Iterable[str]) -> dict[str, object]:
    runs = [
        {"dag_id": run.dag_id, "started_by": run.started_by} | outcomes.as_data(run, run.conf) for run in played.runs
    ]
    absent = [{"dag_id": dag_id, "reason": why} for dag_id, why in _not_started(played, dag_ids).items()]
    return {"runs": runs, "not_started": absent}


def assumptions(played: LinkedRuns) -> list[str]:
    """What the simulation took for granted."""
    said = [each for run in played.runs for each in _assumed_in(played, run)]
    said += [
        f"No run of {dag_id} is started, so what was asked of its tasks plays no part."
        for dag_id in played.scenarios
        if not played.first_of(dag_id)
    ]
    return list(dict.fromkeys(said))


def _assumed_in(played: LinkedRuns, run: LinkedRun) -> Iterator[str]:
    for task_id, why in run.preview.unfollowed.items():
        if run.ran(task_id):
            yield f"{task_id} of {run.dag_id} is not followed to its DAG, since {why}."
    for task_id, link in run.preview.links.items():
        if not run.ran(task_id):
            continue
        if link.dag_id not in played.project.subjects:
            yield f"{task_id} of {run.dag_id} is not followed to {link.dag_id}, which is not among the DAGs given."
        elif not link.triggers:
            yield "A sensor is taken to look for the right logical date, unless the two schedules rule that out."
        elif link.conf is None:
            yield f"The conf that {task_id} of {run.dag_id} passes to {link.dag_id} is known only in a run."


def _title(run: LinkedRun) -> str:
    origin = f", started by {listing(run.started_by)}" if run.started_by else ""
    conf = f" with the conf {json.dumps(masked_values.hidden(run.conf))}" if run.conf else ""
    return f"== {run.dag_id}{origin}{conf}"


def _not_started(played: LinkedRuns, dag_ids: Iterable[str]) -> dict[str, str]:
    found = {}
    for dag_id in (each for each in dag_ids if not played.first_of(each)):
        triggerers, condition = played.project.triggerers[dag_id], played.project.conditions.get(dag_id)
        causes = [f"it is triggered by {_fates(played, triggerers)}"] if triggerers else []
        for target in assets.lacking(condition, played.is_updated) if condition else ():
            producers = played.project.producers(target)
            source = f"from {_fates(played, producers)}" if producers else "which none of these DAGs updates"
            causes.append(f"it needs {assets.name_of(target)}, {source}")
        found[dag_id] = "; ".join(causes)
    return found


def _fates(played: LinkedRuns, tasks: list[tuple[str, str]]) -> str:
    def fate(dag_id: str, task_id: str) -> str:
        run = played.first_of(dag_id)
        return f"{task_id} of {dag_id}, which {did(run.first(task_id).state) if run else 'has no run'}"

    return ", or ".join(fate(*each) for each in tasks[:3]) + f", or {len(tasks) - 3:,} more" * (len(tasks) > 3)
