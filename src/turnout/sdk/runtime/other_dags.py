"""Looking at other DAGs and their runs, for the tasks and triggers that wait on them."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import replace

from turnout.core import values
from turnout.core.backports import StrEnum
from turnout.core.errors import did_you_mean
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.task_links import OTHER_RUNS_KEY, OtherRuns, TaskOfRun
from turnout.core.task_requests import FindDag, FindRuns, KnownDag, ListTasks, PushXCom, TriggeredRun, TriggerRun
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import client
from turnout.secrets import masking

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance


class AirflowExternalTaskSensorException(AirflowException):
    pass


class ExternalDagNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalDagFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException):
    pass


class DuplicateStateError(AirflowExternalTaskSensorException, ValueError):
    pass


class DagIsPaused(AirflowException):
    pass


def find_dag(dag_id: str) -> KnownDag | None:
    found: KnownDag | None = client.request(FindDag(dag_id), KnownDag | None)
    return found


def no_such_dag(dag_id: str) -> str:
    return f"There is no DAG {dag_id!r}. Check the id, and that its file is in the DAGs folder and loads."


def trigger(request: TriggerRun) -> TriggeredRun:
    """The secrets in the conf are named with it, so that the pages and the new run's tasks mask them too."""
    secrets = tuple(sorted(masking.known_in_json(request.conf))) or None
    note = request.note and masking.masked(request.note)
    return client.request(replace(request, conf_secrets=secrets, note=note, source=running_task()), TriggeredRun)


def running_task() -> TaskOfRun | None:
    return TaskOfRun(ti.dag_id, ti.run_id, ti.record.key) if (ti := _running_here()) else None


def note_runs(other: OtherRuns) -> None:
    """Stores which runs the running task has started or waits for. It bypasses an XCom backend, as the server must."""
    if (ti := _running_here()) and ti.other_runs != other:
        ti.other_runs = other
        client.send(PushXCom(ti.record.key, OTHER_RUNS_KEY, values.from_plain(to_builtins(other))))


def _running_here() -> "TaskInstance | None":
    """A unit test may call an operator with no context, or with a mock for `ti`."""
    ti = scope.task_context.get("ti") if scope.task_context is not None else None
    return ti if getattr(ti, "_is_running_here", None) is True else None


def find_run(dag_id: str, *, run_id: str | None = None, at: float | None = None) -> RunRecord | None:
    return next(iter(client.request(FindRuns(dag_id, run_id, at=at, limit=1), list[RunRecord])), None)


def task_states(run: RunRecord, task_ids: Sequence[str]) -> list[str | None]:
    """Returns the state of each instance of the tasks. A task that the run does not have counts as one None."""
    states: dict[str, list[str | None]] = {task_id: [] for task_id in task_ids}
    for instance in client.request(ListTasks(run.dag_id, run.run_id, tuple(task_ids)), list[TaskInstanceRecord]):
        states[instance.task_id].append(instance.state.public)
    return [state for found in states.values() for state in found or [None]]


def checked_states(given: Collection[str | None] | None, known: type[StrEnum], argument: str) -> list[str | None]:
    if isinstance(given, str):
        raise TypeError(f"{argument} must be a list: {argument}=[{str(given)!r}].")
    names = [state.value for state in known]
    for state in given or ():
        if state is not None and state not in names:
            advice = did_you_mean(str(state), names, closeness=0.8) or f" Use any of: {', '.join(names)}."
            raise ValueError(f"{argument} has {str(state)!r}, which is not a state of what it waits for.{advice}")
    return [None if state is None else str(state) for state in given or ()]


def conf_text(conf: object) -> str:
    try:
        values = json.loads(conf) if conf and isinstance(conf, str) else conf or {}
        text = json.dumps(dict(values)) if isinstance(values, Mapping) else None
    except (TypeError, ValueError):
        text = None
    if text is None:
        raise ValueError(
            f"conf must be a dict of JSON values, or the JSON text of one, but is {conf!r:.200}. "
            "In a template, add `| tojson`."
        )
    return text
