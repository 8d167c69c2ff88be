import msgspec
import pytest

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import RunRecord
from turnout.core.task_requests import ApiRequest
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.runtime import client
from turnout.sdk.runtime.context import Context
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.task_instance import TaskInstance


class ScriptedScheduler:
    """Records each request, and responds with the handler that is set for its type."""

    def __init__(self):
        self.handlers = {}
        self.requests = []

    def __call__(self, request):
        request = msgspec.json.decode(msgspec.json.encode(request), type=ApiRequest)
        self.requests.append(request)
        return msgspec.to_builtins(self.handlers[type(request)](request))


@pytest.fixture
def scheduler(monkeypatch):
    scripted = ScriptedScheduler()
    monkeypatch.setattr(client, "_handler", scripted)
    return scripted


@pytest.fixture
def stored():
    """Gives a DAG's graph as the scheduler gets it: encoded and decoded again."""
    return lambda dag: msgspec.json.decode(msgspec.json.encode(freeze(dag)), type=Graph)


@pytest.fixture
def run_record():
    def record(dag_id, start=0.0, end=None, **fields):
        end = start if end is None else end
        times = {"logical_date": start, "interval_start": start, "interval_end": end, "run_after": end}
        return RunRecord(**{"dag_id": dag_id, "run_id": "run", "version_id": 1, "queued_at": end} | times | fields)

    return record


@pytest.fixture
def context_of(run_record):
    """Gives the context of a DAG's only task."""

    def context(dag, *interval, **fields):
        [task_id] = dag.task_ids
        run = DagRun.of(run_record(dag.dag_id, *interval, **fields), dag)
        ti = TaskInstance.of(TaskInstanceRecord(task_id=task_id), run)
        ti.context = Context.of(ti)
        return ti.context

    return context
