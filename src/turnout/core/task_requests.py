"""The requests of the task API, by which user code reaches the database. Values are encoded as in values.py."""

from msgspec import Struct

from turnout.core.assets import Alias, ByName, ByUri
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Location
from turnout.core.reasons import Raised
from turnout.core.sql import Cell, RowChange
from turnout.core.states import TaskKey
from turnout.core.task_links import TaskOfRun

# A larger XCom goes between a task and the database through a process of the task's own, and so never takes up the
# memory of a scheduler or a worker. Starting that process takes about half a second.
MOST_THROUGH_SUPERVISOR = 2**22
MOST_AMONG_MANY = 2**14


class _Request(Struct, frozen=True):
    pass


class PullXComs(_Request, frozen=True, tag="PullXComs"):
    """Returns list[XComRecord], oldest first. A filter that is None lets everything through."""

    dag_id: str
    run_id: str
    task_ids: tuple[str, ...] | None
    key: str | None
    map_indexes: tuple[int, ...] | None = None
    include_prior_dates: bool = False
    # If so, a large value comes as an empty text, and must be pulled by itself.
    omits_large: bool = False

    @property
    def is_for_one(self) -> bool:
        return self.key is not None and len(self.task_ids or ()) == len(self.map_indexes or ()) == 1

    @property
    def most_bytes(self) -> int:
        """Of each value, with `omits_large`."""
        return MOST_THROUGH_SUPERVISOR if self.is_for_one else MOST_AMONG_MANY


class PullItem(_Request, frozen=True, tag="PullItem"):
    """Returns str, one item of a task's output. A mapped task requests its own item, never the whole list."""

    task_id: str
    position: int
    # If so, a large item comes as an empty text, and must be pulled again.
    omits_large: bool = False


class CountItems(_Request, frozen=True, tag="CountItems"):
    """Returns int."""

    task_id: str


class PushXCom(_Request, frozen=True, tag="PushXCom"):
    task: TaskKey
    key: str
    value: str


class TakeDiscardedXComs(_Request, frozen=True, tag="TakeDiscardedXComs"):
    """Returns list[XComRecord], once: those of the task's earlier tries, for the XCom backend to purge."""

    dag_id: str
    run_id: str
    task: TaskKey


class GetVariable(_Request, frozen=True, tag="GetVariable"):
    """Returns str | None."""

    key: str


class SetVariable(_Request, frozen=True, tag="SetVariable"):
    """A value of None deletes the Variable."""

    key: str
    value: str | None
    description: str | None = None


class GetTaskState(_Request, frozen=True, tag="GetTaskState"):
    """Returns str | None."""

    dag_id: str
    run_id: str
    task: TaskKey
    key: str


class SetTaskState(_Request, frozen=True, tag="SetTaskState"):
    """A value of None deletes the key or, with no key, all of the task's."""

    dag_id: str
    run_id: str
    task: TaskKey
    key: str | None
    value: str | None
    expires_at: float | None = None


class GetConnection(_Request, frozen=True, tag="GetConnection"):
    """Returns ConnectionRecord | None."""

    conn_id: str


class ListTasks(_Request, frozen=True, tag="ListTasks"):
    """Returns list[TaskInstanceRecord]."""

    dag_id: str
    run_id: str
    task_ids: tuple[str, ...] | None = None


class FindRuns(_Request, frozen=True, tag="FindRuns"):
    """Returns list[RunRecord], latest logical date first. Bounds are on the logical date."""

    dag_id: str
    run_id: str | None = None
    states: tuple[str, ...] | None = None
    at: float | None = None
    before: float | None = None
    limit: int | None = None
    run_types: tuple[str, ...] | None = None


class FindDag(_Request, frozen=True, tag="FindDag"):
    """Returns KnownDag | None."""

    dag_id: str


class KnownDag(Struct, frozen=True):
    """A DAG in its latest version."""

    graph: Graph
    paused: bool


class TriggerRun(_Request, frozen=True, kw_only=True, tag="TriggerRun"):
    """Returns TriggeredRun. `conf` is JSON.

    If the DAG has a run with this id or this logical date, no other is made. With `reset`, that one is cleared.
    """

    dag_id: str
    run_id: str
    logical_date: float
    run_after: float
    conf: str = "{}"
    conf_secrets: tuple[str, ...] | None = None
    reset: bool = False
    note: str | None = None
    source: TaskOfRun | None = None


class RunSubDag(_Request, frozen=True, tag="RunSubDag"):
    """Returns TriggeredRun. `run_id` is that of the parent's run, and `conf` is JSON."""

    dag_id: str
    parent_dag_id: str
    run_id: str
    conf: str
    source: TaskOfRun | None = None


class TriggeredRun(Struct, frozen=True):
    run_id: str
    existed: bool = False


class FindAsset(_Request, frozen=True, tag="FindAsset"):
    """Returns AssetSpec | None, as some DAG declares it."""

    reference: ByName | ByUri


class FindAssetEvents(_Request, frozen=True, tag="FindAssetEvents"):
    """Returns list[AssetEventRecord], oldest first. The bounds are inclusive, and the limit applies after ordering."""

    target: ByName | ByUri | Alias
    after: float | None = None
    before: float | None = None
    newest_first: bool = False
    limit: int | None = None


class ListTriggeringEvents(_Request, frozen=True, tag="ListTriggeringEvents"):
    """Returns list[AssetEventRecord], oldest first: the updates that started the run."""

    dag_id: str
    run_id: str


class ExplainRun(_Request, frozen=True, tag="ExplainRun"):
    """Returns Explained, for these tasks or else for the whole run."""

    run: int
    task_ids: tuple[str, ...] | None = None
    # With this, the text has only the lines about the other DAG that this task started or waited for.
    behind: TaskKey | None = None


class ExplainTry(_Request, frozen=True, tag="ExplainTry"):
    """Returns Explained. `instance` is as the try's process knows it, and `code` is the line that raised."""

    # None for a try that is not stored.
    run: int | None
    instance: TaskInstanceRecord
    defined_at: Location | None
    code: str | None


class Explained(Struct, frozen=True):
    text: str
    # For a run: the sentence of the root cause, and the exception, if that is one.
    root: str | None = None
    raised: Raised | None = None


class GetSqlDialect(_Request, frozen=True, tag="GetSqlDialect"):
    """Returns str, SQLAlchemy's name for the kind of database."""


class RunSql(_Request, frozen=True, tag="RunSql"):
    """Returns SqlResult | SqlFailure. It runs once for each set of parameters, and sees the `pending` changes."""

    sql: str
    parameters: tuple[dict[str, Cell], ...] = ({},)
    pending: tuple[RowChange, ...] = ()


class CommitChanges(_Request, frozen=True, tag="CommitChanges"):
    """Returns SqlResult | SqlFailure. Markings and clearings are recorded under the name `user`."""

    changes: tuple[RowChange, ...]
    user: str | None = None
    # The dag_id and run_id of the task that sends the request.
    own_run: tuple[str, str] | None = None


SessionRequest = RunSql | CommitChanges
# These may take long, so a scheduler or a worker handles them on a thread.
SlowRequest = SessionRequest | ExplainRun
_XComRequest = PullXComs | PullItem | CountItems | PushXCom | TakeDiscardedXComs
_ValueRequest = GetVariable | SetVariable | GetTaskState | SetTaskState | GetConnection
_RunRequest = ListTasks | FindRuns | FindDag | TriggerRun | RunSubDag | ExplainTry
_AssetRequest = FindAsset | FindAssetEvents | ListTriggeringEvents
ApiRequest = _XComRequest | _ValueRequest | _RunRequest | _AssetRequest | GetSqlDialect | SlowRequest
