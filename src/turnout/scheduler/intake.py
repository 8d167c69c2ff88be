"""Taking stored runs into the engine: those that were under way, and queued ones as their DAGs have room."""

from collections import Counter

from turnout import dag_folder
from turnout.core import events, reasons
from turnout.core.errors import Refusal
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import RunState
from turnout.scheduler import owners
from turnout.scheduler.engine import Engine
from turnout.scheduler.hosts import Host
from turnout.store import dags, runs, versions
from turnout.store.versions import Version


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._db = engine.services.db
        # Runs that wait for their file to be imported. The host is None while there is no room for one.
        self._starting: dict[int, tuple[RunRecord, DagFile, Host | None]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._starting)

    def look(self) -> None:
        taken = [run.record for run in self._engine.runs.values()] + [each[0] for each in self._starting.values()]
        active, known = Counter(record.dag_id for record in taken), {record.id for record in taken}
        current: dict[str, Version] = {}
        waiting = [record for record in runs.unfinished(self._db, owners.SCHEDULER) if record.id not in known]
        for record in sorted(waiting, key=lambda record: record.state is RunState.QUEUED):
            if record.state is RunState.RUNNING:
                self._engine.take(record, versions.load(self._db, record.version_id))
            else:
                version = current[record.dag_id] = current.get(record.dag_id) or self._current_version(record)
                if active[record.dag_id] >= version.graph.max_active_runs:
                    continue
                self._starting[record.id] = record, _as_it_is_now(version.file), None
            active[record.dag_id] += 1

    def advance(self) -> None:
        for key, (record, file, host) in list(self._starting.items()):
            host = host or self._engine.services.hosts.get(file, fresh=True)
            self._starting[key] = record, file, host
            if host and host.loaded:
                self._begin(record, host)
                del self._starting[key]

    def _current_version(self, record: RunRecord) -> Version:
        dag = dags.get(self._db, record.dag_id)
        return versions.load(self._db, dag.version_id if dag else record.version_id)

    def _begin(self, record: RunRecord, host: Host) -> None:
        """The run gets the graph that this import gave, which a Variable or a sibling module may have changed."""
        assert host.loaded is not None
        host.has_served = True
        if graph := next((graph for graph in host.loaded.graphs if graph.dag_id == record.dag_id), None):
            with self._db.transaction():
                version = versions.save(self._db, graph, host.file)
            self._engine.take(record, version)
        elif host.file != (last_good := self._current_version(record)).file:
            self._engine.take(record, last_good)
        else:
            error = host.loaded.error or f"{host.file.path} no longer defines the DAG {record.dag_id}."
            self._engine.take(record, last_good).apply(events.Stop(reasons.Unloadable(error)))


def _as_it_is_now(file: DagFile) -> DagFile:
    """The folder may not have been looked at since the file was saved."""
    try:
        return dag_folder.read(file.path, file.root)
    except Refusal:
        return file
