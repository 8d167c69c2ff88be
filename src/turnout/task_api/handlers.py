"""The one table from each type of request to its handler."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

from msgspec.structs import asdict

from turnout.control import owners, triggered_runs
from turnout.core import task_requests as requests
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.store import assets, connections, dags, runs, task_state, variables, versions, xcoms
from turnout.store.db.database import Database
from turnout.store.task_data import discarded_xcoms

Handlers = Mapping[type, Callable[[Any], object]]


class TaskApi:
    """A handler for each type of request. A try, a foreground run and a task test each override some."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers

    def handle(self, request: requests.ApiRequest) -> object:
        return self._handlers[type(request)](request)

    def overriding(self, handlers: Handlers) -> "TaskApi":
        return TaskApi({**self._handlers, **handlers})


def for_database(db: Database, handle_slow: Callable[[requests.SlowRequest], object]) -> TaskApi:
    """The slow requests go through the operations, which are above this package, so their handler is passed in."""
    handlers: Handlers = {
        requests.PullXComs: partial(xcoms.pull, db),
        requests.PushXCom: _needs_task,
        requests.PullItem: _needs_task,
        requests.CountItems: _needs_task,
        requests.TakeDiscardedXComs: partial(discarded_xcoms.take, db),
        requests.GetVariable: lambda request: variables.get(db, request.key),
        requests.SetVariable: partial(_set_variable, db),
        requests.GetConnection: lambda request: connections.get(db, request.conn_id),
        requests.GetTaskState: partial(task_state.get, db),
        requests.SetTaskState: partial(task_state.put, db),
        requests.ListTasks: partial(_list_tasks, db),
        requests.FindRuns: lambda request: runs.find(db, **asdict(request)),
        requests.FindDag: partial(_find_dag, db),
        requests.TriggerRun: partial(_trigger, db),
        requests.RunSubDag: partial(_trigger, db),
        requests.FindAsset: lambda request: assets.declared(db, request.reference),
        requests.FindAssetEvents: partial(assets.find_events, db),
        requests.ListTriggeringEvents: partial(_list_triggering_events, db),
        requests.GetSqlDialect: lambda _: db.connection.dialect.name,
        requests.RunSql: handle_slow,
        requests.CommitChanges: handle_slow,
        requests.ExplainRun: handle_slow,
        requests.ExplainTry: partial(_explain_try, db),
    }
    return TaskApi(handlers)


def _needs_task(request: requests.ApiRequest) -> NoReturn:
    raise UserError("This works only inside a running task.")


def _set_variable(db: Database, request: requests.SetVariable) -> None:
    with db.transaction():
        variables.put(db, request)


def _list_tasks(db: Database, request: requests.ListTasks) -> object:
    run = runs.get(db, request.dag_id, request.run_id)
    return runs.instances(db, run.id, request.task_ids) if run else []


def _explain_try(db: Database, request: requests.ExplainTry) -> requests.Explained:
    """What is stored also tells why the try was stopped, but a worker's try may be ahead of it."""
    from turnout.analysis.why import one_try

    own = request.instance
    stored = runs.instance(db, request.run, own.key) if request.run else None
    instance = stored if stored and (stored.launch, stored.state) == (own.launch, own.state) else own
    return requests.Explained(str(one_try.explain(instance, request.defined_at, request.code)))


def _find_dag(db: Database, request: requests.FindDag) -> requests.KnownDag | None:
    dag = dags.get(db, request.dag_id)
    return requests.KnownDag(versions.load(db, dag.version_id).graph, dag.is_paused) if dag and dag.is_active else None


def _trigger(db: Database, request: requests.TriggerRun | requests.RunSubDag) -> requests.TriggeredRun:
    if not (dag := dags.get(db, request.dag_id)):
        raise UserError(f"There is no DAG {request.dag_id!r}.")
    triggered = triggered_runs.start(db, versions.load(db, dag.version_id), request)
    owners.wake(SCHEDULER)
    return triggered


def _list_triggering_events(db: Database, request: requests.ListTriggeringEvents) -> object:
    run = runs.get(db, request.dag_id, request.run_id)
    return assets.delivered_to(db, run.id) if run else []
