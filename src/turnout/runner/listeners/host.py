"""The process in which one plugin's listeners get the stream of events. It lives as long as the scheduler does.

It runs as a script, so a listener's threads and children can each ask for Variables and open sessions.
"""

import contextlib
import functools
import sys
from typing import Any

import msgspec

from turnout import compat, extensions, settings
from turnout.core import reasons
from turnout.core.graph import Graph
from turnout.core.states import RunState, TaskState
from turnout.core.stream import hooks
from turnout.core.stream.events import AssetUpdated, ImportFailed, RunChanged, TaskChanged
from turnout.runner import logs
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.listener_protocol import Call, Called, Failure, Ready
from turnout.runner.task import listener_calls
from turnout.sdk.assets.inlets import PastEvent
from turnout.sdk.definition import stored_dag
from turnout.sdk.definition.dag import DAG
from turnout.sdk.extensions.listeners import Hook
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.states import TaskInstanceState
from turnout.sdk.task_instance import TaskInstance

# The `msg` that Airflow gives.
_MESSAGES = {RunState.RUNNING: "started", RunState.SUCCESS: "success", RunState.FAILED: "task_failure"}


class Job:
    """The `component` that starts and stops, under Airflow's name for it."""

    job_type = "SchedulerJob"


class _Arguments:
    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph

    @functools.cached_property
    def _dag(self) -> DAG:
        assert self._graph is not None
        return stored_dag.from_graph(self._graph)

    def of(self, call: Call) -> dict[str, Any]:
        match call.event:
            case RunChanged(run=run) as event:
                message = "timed_out" if isinstance(run.reason, reasons.RunTimedOut) else _MESSAGES[run.state]
                return {"dag_run": self._dag_run(event), "msg": message}
            case TaskChanged(instance=instance, previous=previous) as event:
                ti = TaskInstance.of(instance, self._dag_run(event))
                before = None if previous is TaskState.PENDING else TaskInstanceState(previous)
                return {"task_instance": ti, "previous_state": before, "error": call.cause}
            case AssetUpdated(record=record):
                update = PastEvent(record)
                return {"dataset": update.asset, "asset": update.asset, "asset_event": update}
            case ImportFailed(path=path, error=error):
                return {"filename": path, "stacktrace": error}
        return {}

    def _dag_run(self, event: RunChanged | TaskChanged) -> DagRun:
        run = DagRun.of(event.run, self._dag)
        run.clear_number = event.clear_number
        return run


def _call(hook: Hook, offered: dict[str, Any]) -> Failure | None:
    with listener_calls.exiting_if_stuck():
        return listener_calls.call(hook, offered)


def main(descriptor: int, source: str) -> None:
    channel = Channel(descriptor, msgspec.msgpack.Decoder(Call).decode)
    settings.export_airflow_home()
    logs.configure()
    compat.install()
    extensions.extend_path(str(settings.path("core", "dags_folder")))
    with listener_calls.exiting_if_stuck():
        found, failure = listener_calls.load(source)

    def call_each(name: str) -> None:
        for hook in found:
            if hook.name == name:
                _call(hook, {"component": Job()})

    call_each(hooks.STARTING)
    arguments = _Arguments(None)
    with contextlib.suppress(Closed):
        channel.send(Ready(tuple(hook.name for hook in found), failure))
        while True:
            call = channel.receive()
            arguments = _Arguments(call.graph) if call.graph else arguments
            channel.send(Called(_call(found[call.hook], arguments.of(call))))
    call_each(hooks.STOPPING)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
