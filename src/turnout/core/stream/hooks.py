"""Which of a listener's hooks is called where, and for which event."""

from turnout.core import reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import RunState, TaskState
from turnout.core.stream.events import AssetUpdated, ImportFailed, RunChanged, StreamEvent, TaskChanged

STARTING, STOPPING, TASK_RUNNING = "on_starting", "before_stopping", "on_task_instance_running"
OF_TASK_ENDS = {
    TaskState.SUCCESS: "on_task_instance_success",
    TaskState.SKIPPED: "on_task_instance_skipped",
    TaskState.FAILED: "on_task_instance_failed",
    TaskState.UP_FOR_RETRY: "on_task_instance_failed",
}
_OF_RUNS = {state: f"on_dag_run_{state}" for state in (RunState.RUNNING, RunState.SUCCESS, RunState.FAILED)}
_OF_ASSETS = ("on_dataset_changed", "on_asset_changed", "on_asset_event_emitted")
_OF_IMPORTS = {True: "on_new_dag_import_error", False: "on_existing_dag_import_error"}

IN_TASKS = frozenset({STARTING, STOPPING, TASK_RUNNING, *OF_TASK_ENDS.values()})
IN_CONSUMER = IN_TASKS - {TASK_RUNNING} | {*_OF_RUNS.values(), *_OF_ASSETS, *_OF_IMPORTS.values()}


def for_event(event: StreamEvent) -> tuple[str, ...]:
    """The hooks that the consumer calls."""
    match event:
        case RunChanged(run=run, previous=previous) if run.state is not previous and run.state in _OF_RUNS:
            return (_OF_RUNS[run.state],)
        case TaskChanged(instance=task) if _was_ended_from_outside(task):
            return (OF_TASK_ENDS.get(task.state, OF_TASK_ENDS[TaskState.FAILED]),)
        case AssetUpdated():
            return _OF_ASSETS
        case ImportFailed(is_new=is_new):
            return (_OF_IMPORTS[is_new],)
    return ()


def _was_ended_from_outside(task: TaskInstanceRecord) -> bool:
    """A try that ends by itself calls the hook itself. As in Airflow, none is called for a task that had no try."""
    match task.reason:
        case reasons.Raised(exception, in_set_up=in_set_up):
            return in_set_up or exception == "AirflowTaskTerminated"
        case reasons.Completed() | reasons.Decided() | reasons.SkippedItself():
            return False
        case reasons.Marked() | reasons.NotClaimed():
            return task.state in OF_TASK_ENDS
    return task.ended_at is not None
