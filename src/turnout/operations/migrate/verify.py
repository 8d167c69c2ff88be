"""`migrate verify`: whether our core reaches the states that Airflow reached, and why not where it does not."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from typing import NamedTuple

from turnout.analysis.replay import Difference
from turnout.analysis.wording import brief
from turnout.core.errors import listing
from turnout.core.states import FAILURES, UNMAPPED, TaskState
from turnout.operations.migrate import audit_log, serialized_dags
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.recorded import Dag, History, Run, RunWithTasks
from turnout.operations.migrate.replaying import Replayer, RunReplay
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.migrate.trial import trial
from turnout.store import dags, versions
from turnout.store.versions import Version

# A task's row may be written once more just after its end.
_SETTLING_SECONDS = 2.0


class Cause(StrEnum):
    """Why a run does not agree, from the least to the most serious."""

    TIMING = "timing"
    CLEARED_OR_MARKED = "cleared_or_marked"
    DAG_CHANGED = "dag_changed"
    TRUE_DIFFERENCE = "true_difference"


class Disagreement(NamedTuple):
    dag_id: str
    run_id: str
    cause: Cause
    # What differs, and what shows the cause.
    explanation: str


@dataclass
class Verification:
    agree: int = 0
    disagreements: list[Disagreement] = field(default_factory=list)
    # These count runs by DAG. They have not been replayed.
    unfinished: Counter[str] = field(default_factory=Counter)
    without_tasks: Counter[str] = field(default_factory=Counter)
    without_dag: Counter[str] = field(default_factory=Counter)
    not_loaded: Counter[str] = field(default_factory=Counter)


def verify(airflow: Installation, dag_ids: Collection[str], progress: Progress) -> Verification:
    history, found, done = History(airflow), Verification(), 0
    chosen = [dag for dag in history.chosen(dag_ids) if dag.runs]
    total = sum(dag.runs for dag in chosen)
    with trial(airflow, progress, Report()) as workspace:
        for dag in chosen:
            if not (ours := dags.get(workspace.db, dag.dag_id)):
                (found.not_loaded if dag.has_own_file else found.without_dag)[dag.dag_id] = dag.runs
                done += dag.runs
                continue
            judge = _Judge(history, dag, versions.load(workspace.db, ours.version_id))
            for page in history.runs(dag.dag_id):
                found.unfinished.update(dag.dag_id for run in page if not run.has_ended)
                found.without_tasks.update(dag.dag_id for run in page if run.has_ended and not run.tasks)
                for batch in history.with_tasks([run for run in page if run.has_ended and run.tasks]):
                    verdicts = list(map(judge.verdict, batch))
                    found.agree += verdicts.count(None)
                    found.disagreements += filter(None, verdicts)
                progress("Replaying runs", done := done + len(page), total)
    return found


class _Judge:
    def __init__(self, history: History, dag: Dag, version: Version) -> None:
        self._history, self._dag, self._file = history, dag, version.file
        self._replayer = Replayer(version.graph, history.airflow.major)
        self._has_same_tasks = cache(self._compare_tasks)

    def verdict(self, recorded: RunWithTasks) -> Disagreement | None:
        found = list(self._findings(recorded, self._replayer.replay(recorded)))
        if not found:
            return None
        cause, explanation = max(found, key=lambda each: list(Cause).index(each[0]))
        return Disagreement(self._dag.dag_id, recorded.run.run_id, cause, explanation)

    def _findings(self, recorded: RunWithTasks, replayed: RunReplay) -> Iterator[tuple[Cause, str]]:
        run, result = recorded.run, replayed.result
        differences: list[tuple[Difference | None, str]] = [(each, _described(each)) for each in result.differences]
        if not differences and result.state != run.state:
            because = f": {brief(result.reason)}" if result.reason else ""
            differences = [(None, f"Airflow has the run as {run.state}, and we reach {result.state}{because}.")]
        # Airflow gives a run no instance of a task whose own start_date or end_date rules that run out.
        if (changes := _changes(replayed)) and (self._earlier_code(run) or run.version is None or replayed.shape.extra):
            rest = differences[0][1] if differences else "The other tasks agree."
            yield Cause.DAG_CHANGED, f"Since then, the DAG {' and '.join(changes)}. {rest}"
            return
        for difference, text in differences:
            cause, evidence = self._cause(recorded, replayed, difference)
            yield cause, f"{text} {evidence}".strip()

    def _cause(self, recorded: RunWithTasks, replayed: RunReplay, difference: Difference | None) -> tuple[Cause, str]:
        if difference and difference.is_timing:
            return Cause.TIMING, "We reach the same if the tasks above it end in another order."
        if evidence := _sign_of_clearing_or_marking(recorded, replayed, difference) or self._logged_action(
            recorded.run
        ):
            return Cause.CLEARED_OR_MARKED, evidence
        if evidence := self._earlier_code(recorded.run):
            return Cause.DAG_CHANGED, evidence
        return Cause.TRUE_DIFFERENCE, ""

    def _earlier_code(self, run: Run) -> str | None:
        if run.version not in (None, self._version) and not self._has_same_tasks(run.version):
            return "Airflow ran it with an earlier version of the DAG."
        return "The DAG's file has changed since Airflow last read it." if self._is_file_newer else None

    def _compare_tasks(self, version: str | None) -> bool:
        """Whether that version is known to have had the latest one's tasks, edges and rules."""
        then, now = (serialized_dags.tasks_in_version(self._history.airflow, each) for each in (version, self._version))
        return then is not None and then == now

    @cached_property
    def _version(self) -> str | None:
        return self._history.version_of(self._dag.dag_id)

    @cached_property
    def _is_file_newer(self) -> bool:
        code = serialized_dags.source_code(self._history.airflow, self._dag.dag_id)
        return code is not None and code.lstrip("\ufeff").split() != self._file.text.split()

    @cached_property
    def _actions(self) -> list[audit_log.Action]:
        return audit_log.clearings_and_markings(self._history.airflow, self._dag.dag_id)

    def _logged_action(self, run: Run) -> str | None:
        if action := next((each for each in self._actions if each.is_about(run)), None):
            return f"Airflow's audit log has the event {action.event} by {action.user or 'a user'}."
        return "Airflow has counted a clearing of the run." if run.times_cleared else None


def _changes(replayed: RunReplay) -> list[str]:
    lacks, extra, mapped = replayed.shape
    lost = [task_id for task_id, _ in extra]
    named = {"has gained": lacks, "has lost": lost, "no longer maps": [each for each in mapped if each not in lost]}
    return [f"{verb} {listing(task_ids)}" for verb, task_ids in named.items() if task_ids]


def _described(difference: Difference) -> str:
    key, recorded, ours, reason, is_timing = difference
    if recorded is None or ours is None:
        has, lacks = ("Airflow has", "we lack") if recorded else ("We have", "Airflow lacks")
        return f"{has} {key}{' without indexes' * (key.map_index == UNMAPPED)}, which {lacks}."
    we = "we would run it" if ours is TaskState.SCHEDULED else f"we reach {ours}"
    return f"Airflow has {key} as {recorded}, and {we}{f': {brief(reason)}' if reason and not is_timing else ''}."


def _sign_of_clearing_or_marking(
    recorded: RunWithTasks, replayed: RunReplay, difference: Difference | None
) -> str | None:
    """What in the record Airflow's scheduler cannot have written by itself."""
    run, topology, endings = recorded.run, replayed.topology, replayed.endings.values()
    leaves = set(topology.leaves)
    has_failed_leaf = any(each.state in FAILURES and each.key.task_id in leaves for each in endings)
    if any(each.state is TaskState.PENDING for each in endings):
        return "The run was ended before all its tasks were."
    if not difference:
        late = [task for task in recorded.tasks if _is_after(task.updated_at, run.ended_at)]
        return f"{late[0].key} was changed after the run had ended." if late else None
    if not (task := next((each for each in recorded.tasks if each.key == difference.key), None)):
        return None
    is_cut_off = task.state == "skipped" and not _is_after(run.ended_at, task.ended_at)
    if is_cut_off and run.state == "failed" and not has_failed_leaf and topology.graph.timeout is None:
        return "The run was marked as failed."
    is_empty = topology.tasks[task.task_id].noop
    if task.state in (("failed",) if is_empty else ("success", "failed")) and (is_empty or not task.try_number):
        return "It was marked so, without running."
    upstream = set(topology.upstream[task.task_id])
    for other in recorded.tasks:
        if other.task_id in upstream and _is_after(other.updated_at, task.updated_at) and (other.try_number or 0) > 1:
            return f"{other.key} was cleared and run again afterwards."
    return None


def _is_after(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and one > other + _SETTLING_SECONDS
