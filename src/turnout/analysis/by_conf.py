"""What a conf decided in a simulated run, and what it did not."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from turnout.analysis.scenario import deciding, key_of
from turnout.analysis.simulation import Simulation
from turnout.analysis.wording import brief
from turnout.core.errors import listing
from turnout.core.states import TaskKey, TaskState

_SOURCES = {
    "conf": "By the conf",
    "code": "By its code, which read nothing of the conf",
    "option": "As asked, whatever the conf",
    "default": "By default",
}


class Decision(NamedTuple):
    task_id: str
    by: Literal["conf", "code", "option", "default"]
    text: str


def lines(run: Simulation, conf: Collection[str]) -> list[str]:
    said = [f"{_SOURCES[each.by]}: {each.text}." for each in _decisions(run)]
    if unread := _unread(run, conf):
        said.append(f"Nothing in the simulation read {listing(list(map(repr, unread)), most=10)} from the conf.")
    return said


def as_data(run: Simulation, conf: Collection[str]) -> dict[str, object]:
    return {"decisions": [each._asdict() for each in _decisions(run)], "unread": _unread(run, conf)}


def _unread(run: Simulation, conf: Collection[str]) -> list[str]:
    return [key for key in conf if key not in run.preview.keys]


def _decisions(run: Simulation) -> Iterator[Decision]:
    subject, scenario = run.subject, run.scenario
    named = {key_of(name).task_id for name in (*scenario.choose, *scenario.items)}
    for task_id in subject.tasks:
        forecast = run.preview.forecasts.get(task_id)
        is_open = task_id in subject.deciders or task_id in subject.topology.map_sources
        if not is_open or not run.ran(task_id):
            continue
        text = _outcome(run, task_id)
        if task_id in named or run.is_made_to_end(TaskKey(task_id)):
            yield Decision(task_id, "option", text)
        elif forecast and not forecast.unknown:
            yield Decision(task_id, "conf" if forecast.keys else "code", text)
        elif not (task_id not in subject.deciders and subject.tasks[task_id].expansion):
            since = forecast.unknown if forecast else "only running it can tell"
            yield Decision(task_id, "default", f"{text}, since {since}")


def _outcome(run: Simulation, task_id: str) -> str:
    first = run.first(task_id)
    if first.reason and first.state is not TaskState.SUCCESS:
        verb = "fails" if first.state is TaskState.FAILED else "is skipped"
        return f"{task_id} {verb}, as {brief(first.reason)}"
    if first.key in run.decisions:
        return f"{task_id} {deciding(run.subject, task_id, run.decisions[first.key])}"
    return f"{task_id} gives {first.items:,} item{'s' * (first.items != 1)}"
