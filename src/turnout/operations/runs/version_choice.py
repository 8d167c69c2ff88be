"""Which version of its DAG a run goes on with after a clearing or a marking."""

from functools import cache
from pathlib import Path

from turnout import dag_folder, dag_sources
from turnout.control import owners
from turnout.core import reasons
from turnout.core.events import Resume
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState
from turnout.operations.workspace import Workspace
from turnout.parsing import sync
from turnout.parsing.parser import DagParser
from turnout.store import dags, versions
from turnout.store.db.database import Database


class VersionChoice:
    """`latest` is what the user chose. Unless the DAG says, a running run keeps its version, and no other does."""

    def __init__(self, db: Database, latest: bool | None = None) -> None:
        self._db, self._wants_latest = db, latest
        self._latest_ids: dict[str, int | None] = {}
        self._graph_of = cache(lambda version_id: versions.load(db, version_id).graph)
        self._with_import_errors = cache(lambda: dags.import_errors(db))
        # This machine's copy of the source may be older than the scheduler's.
        self._reads_files = cache(lambda: not (db.is_shared and owners.is_alive(SCHEDULER)))

    def resume(self, run: RunRecord) -> Resume | None:
        """None if the run is to begin with its file as that is by then, and so with no version that is known now."""
        if run.state is RunState.QUEUED and isinstance(run.reason, reasons.Triggered | reasons.AwaitsBackfill):
            return None
        is_running, wants_latest = run.state is RunState.RUNNING, self._wants_latest
        if wants_latest is None:
            wants_latest = self._graph_of(self.latest_id(run) or run.version_id).reruns_on_latest
        if (not is_running if wants_latest is None else wants_latest) and (latest := self.latest_id(run)):
            return Resume(latest)
        is_pinned = wants_latest is False
        return Resume(run.version_id, is_pinned) if is_running or is_pinned else None

    def latest_id(self, run: RunRecord) -> int | None:
        """None for a DAG that is not in the DAGs folder."""
        if run.dag_id not in self._latest_ids:
            if self._reads_files():
                self._read_if_changed(run.dag_id)
            self._latest_ids[run.dag_id] = sync.latest_version_id(self._db, run.dag_id)
        return self._latest_ids[run.dag_id]

    def describe(self, run: RunRecord, resume: Resume | None) -> str:
        """Completes "the run ..."."""
        if not resume:
            return "goes on with its DAG's file as that is when it begins"
        chosen, latest = resume.version_id, self.latest_id(run)
        if chosen != latest:
            newer = f", so nothing that has changed in the latest, version {latest}, will run" if latest else ""
            return f"keeps version {chosen} of the code{newer}"
        has_error = run.dag_id in self._with_import_errors()
        which = "the last that loaded, since its file now has an error" if has_error else "the latest"
        instead = "" if chosen == run.version_id else f", in place of version {run.version_id}"
        return f"goes on with version {chosen} of the code ({which}){instead}"

    def _read_if_changed(self, dag_id: str) -> None:
        """People save a fix and clear at once, and no scheduler may be there to read the file."""
        db, dag = self._db, dags.get(self._db, dag_id)
        record = dags.file(db, dag.path) if dag and dag.is_active else None
        if not dag or not record or not dag_folder.exists(dag.path):
            return
        if source := dag_sources.containing(dag.path):
            sync.note_snapshot(db, source)
        if sync.is_current(record):
            return
        with Workspace() as workspace:
            parser = DagParser(workspace.dag_processes)
            parser.add([Path(dag.path)], Path(versions.file_of(db, dag.version_id).root))
            for result in workspace.drain(parser):
                sync.store(db, result)
        self._with_import_errors.cache_clear()
