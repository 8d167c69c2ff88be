"""Plays several runs side by side. A sensor looks at the first run of its DAG, unless their dates never meet."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from turnout.analysis.linked_runs.linked_dags import LinkedDags
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.wording import did
from turnout.core import assets, events, reasons
from turnout.core.assets import Target
from turnout.core.errors import UserError, listing
from turnout.core.previews.preview import DagLink, Preview
from turnout.core.states import TaskKey, TaskState

Conf = dict[str, Any] | None
# A DAG may trigger itself with a conf that is new each time.
_MOST_RUNS_OF_A_DAG = 10


class LinkedRun(Simulation):
    """It begins at once, and goes on when it is told to."""

    def __init__(self, runs: "LinkedRuns", dag_id: str, conf: Conf, parent: "LinkedRun | None") -> None:
        self.dag_id, self.conf, self.parent, self._runs = dag_id, conf, parent, runs
        # What started it. Each completes "started by ...".
        self.started_by: list[str] = []
        self.triggered: dict[str, LinkedRun] = {}
        self.waiting: dict[TaskKey, DagLink] = {}
        # A run that a task triggers may have any date.
        self._unaligned = set() if parent else runs.project.unaligned_sensors(dag_id)
        scenario = runs.scenarios.get(dag_id, Scenario())
        super().__init__(runs.project.subjects[dag_id], scenario, preview=runs.preview_of(dag_id, conf))

    def advance(self) -> bool:
        """Returns whether any task has moved."""
        has_moved = bool(self._queue)
        self._drain()
        for key, link in list(self.waiting.items()):
            if outcome := self._end_of_wait(key, link):
                self.end_wait(key, outcome)
                has_moved = True
        return has_moved

    def end_wait(self, key: TaskKey, outcome: events.Outcome) -> None:
        del self.waiting[key]
        self._end(key, outcome)

    def time_out(self, key: TaskKey) -> None:
        link = self.waiting[key]
        awaited = self.awaited(key)
        state = _described(link, awaited) if awaited else f"{link.dag_id} has no run"
        if key.task_id in self._unaligned:
            state = f"the schedule of {link.dag_id} never gives the logical date that it looks for"
        self.end_wait(key, _failure(link, "AirflowSensorTimeout", f"it waits in vain, since {state}"))

    def awaited(self, key: TaskKey) -> "LinkedRun | None":
        link = self.waiting[key]
        if key.task_id in self._unaligned:
            return None
        return self.triggered[key.task_id] if link.triggers else self._runs.first_of(link.dag_id)

    def _play(self) -> None:
        self._apply(events.Begin())

    def _work(self, key: TaskKey) -> None:
        link = None if self.is_made_to_end(key) else self.preview.links.get(key.task_id)
        if not link or link.dag_id not in self._runs.project.subjects:
            return super()._work(key)
        if link.triggers and key.task_id not in self.triggered:
            try:
                self.triggered[key.task_id] = self._runs.trigger(self, key.task_id, link)
            except UserError as error:
                return self._end(key, _failure(link, "AirflowException", str(error)))
        # A run that stands for its own repetition must not wait for itself.
        if not link.waits or (link.triggers and self._descends_from(self.triggered[key.task_id])):
            return super()._work(key)
        self.waiting[key] = link
        return None

    def _descends_from(self, run: "LinkedRun") -> bool:
        return run is self or (self.parent is not None and self.parent._descends_from(run))

    def _end_of_wait(self, key: TaskKey, link: DagLink) -> events.Outcome | None:
        if not (awaited := self.awaited(key)):
            return None
        states = list(_states(link, awaited).values())
        if any(state in link.failed_states for state in states):
            return _failure(link, "AirflowException", _described(link, awaited))
        if any(state in link.skipped_states for state in states):
            return events.Skipped(reasons.SkippedItself(_described(link, awaited)))
        return self._outcome(key) if states and all(state in link.allowed_states for state in states) else None


class LinkedRuns:
    """`started` has the conf of each run to begin with. If any has one, runs with none are decided by their params."""

    def __init__(
        self,
        project: LinkedDags,
        scenarios: Mapping[str, Scenario],
        preview_of: Callable[[str, Conf], Preview],
        started: Mapping[str, Conf],
    ) -> None:
        self.project, self.scenarios, self.preview_of = project, scenarios, preview_of
        self.runs: list[LinkedRun] = []
        self._of_dag: dict[str, list[LinkedRun]] = {}
        self._no_conf: Conf = None if all(conf is None for conf in started.values()) else {}
        self._started_by_assets: set[str] = set()
        for dag_id, conf in started.items():
            self._start(dag_id, conf)
        # A list, so that every run has its turn, also one that is started meanwhile.
        while any([run.advance() for run in self.runs]) or self._start_by_assets() or self._time_out():  # noqa: C419
            pass
        for run in self.runs:
            run.require_named_indexes()

    def first_of(self, dag_id: str) -> LinkedRun | None:
        return next(iter(self._of_dag.get(dag_id, ())), None)

    def is_updated(self, target: Target) -> bool:
        """So far. A task is taken to add an asset to each of its aliases."""
        tasks = self.project.producers(target)
        return any(
            TaskState.SUCCESS in run.states(task) for dag_id, task in tasks for run in self._of_dag.get(dag_id, ())
        )

    def trigger(self, parent: LinkedRun, task_id: str, link: DagLink) -> LinkedRun:
        conf = None if link.conf is None else json.loads(link.conf) or self._no_conf
        run = self._start(link.dag_id, conf, parent)
        run.started_by.append(f"{task_id} of {parent.dag_id}")
        return run

    def _start(self, dag_id: str, conf: Conf, parent: LinkedRun | None = None) -> LinkedRun:
        """Runs of a DAG with the same conf end alike, so one stands for all."""
        known = self._of_dag.setdefault(dag_id, [])
        if alike := [run for run in known if run.conf == conf] or known[_MOST_RUNS_OF_A_DAG - 1 :]:
            return alike[0]
        known.append(run := LinkedRun(self, dag_id, conf, parent))
        self.runs.append(run)
        return run

    def _start_by_assets(self) -> bool:
        before = len(self._started_by_assets)
        for dag_id, condition in self.project.conditions.items():
            if dag_id not in self._started_by_assets and assets.holds(condition, self.is_updated):
                self._started_by_assets.add(dag_id)
                names = [assets.name_of(each) for each in assets.targets(condition) if self.is_updated(each)]
                cause = f"{'updates' if len(names) > 1 else 'an update'} of {listing(names)}"
                self._start(dag_id, self._no_conf).started_by.append(cause)
        return len(self._started_by_assets) > before

    def _time_out(self) -> bool:
        """When nothing can move, one wait ends: the first of those that the end of no other wait could help."""

        def hope(wait: tuple[LinkedRun, TaskKey]) -> tuple[int, bool]:
            run, key = wait
            awaited = run.awaited(key)
            return 1 if not awaited else 0 if awaited.state.finished else 2, run.waiting[key].triggers

        if wait := min(((run, key) for run in self.runs for key in run.waiting), key=hope, default=None):
            wait[0].time_out(wait[1])
        return wait is not None


def _states(link: DagLink, run: LinkedRun) -> dict[TaskKey | None, str | None]:
    """Empty if the run lacks something that is awaited."""
    if not (link.task_ids or link.group):
        return {None: run.state.value}
    named = [run.subject.tasks_named(name) for name in ([link.group] if link.group else link.task_ids)]
    instances = [each for task_ids in named for task_id in task_ids for each in run.of(task_id)]
    return {each.key: each.state.public for each in instances} if all(named) else {}


def _described(link: DagLink, run: LinkedRun) -> str:
    if not (states := _states(link, run)):
        return f"{run.dag_id} lacks {link.group or listing(link.task_ids)}"
    deciding = (*link.failed_states, *link.skipped_states)
    unmet = (key for key, state in states.items() if state not in link.allowed_states)
    if (key := min(unmet, key=lambda each: states[each] not in deciding)) is None:
        verb = {"success": "succeeded", "failed": "failed"}.get(run.state, "cannot finish")
        return f"the run of {run.dag_id} {verb}"
    return f"{key} of {run.dag_id} {did(TaskState(states[key] or TaskState.PENDING))}"


def _failure(link: DagLink, exception: str, message: str) -> events.Outcome:
    if link.is_soft:
        return events.Skipped(reasons.SkippedItself(message))
    return events.Failed(reasons.Raised(exception, message), may_retry=False)
