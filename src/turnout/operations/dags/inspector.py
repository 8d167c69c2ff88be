"""Runs `check` on stored versions of DAGs for the web server, in DAG processes, and caches the findings."""

import itertools
import logging
import queue
import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from turnout import dag_folder
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError
from turnout.core.records import Stamp
from turnout.operations.dags import checks, loader
from turnout.operations.workspace import Workspace
from turnout.store.versions import Version

log = logging.getLogger("turnout.web")

_MOST_KEPT = 2000
# A page of DAGs requests one inspection after another. Waiting this long lets them share one fork server.
_LINGER_SECONDS = 1.0

Inspection = tuple[Subject, checks.CheckedDag]


@dataclass
class _InspectionJob:
    version: Version
    result: Future[Inspection] = field(default_factory=Future)
    # Findings also depend on helper modules.
    files_read: tuple[Stamp, ...] = ()


class Inspector:
    """Inspects one version at a time, so that a long list of DAGs takes at most one core."""

    def __init__(self) -> None:
        # The number of finished inspections. Live pages reload when it changes.
        self.done = 0
        self._lock = threading.Lock()
        self._jobs: OrderedDict[str, _InspectionJob] = OrderedDict()
        self._waiting: queue.PriorityQueue[tuple[bool, int, _InspectionJob]] = queue.PriorityQueue()
        self._sequence = itertools.count()
        threading.Thread(target=self._serve, name="inspector", daemon=True).start()

    def peek(self, digest: str, version: Version) -> Inspection | None:
        """Returns the inspection if it is cached. If not, it queues one and returns None."""
        result = self._enqueue(digest, version, is_awaited=False)
        return result.result() if result.done() and not result.exception() else None

    def inspect(self, digest: str, version: Version) -> Inspection:
        return self._enqueue(digest, version, is_awaited=True).result()

    def _enqueue(self, digest: str, version: Version, *, is_awaited: bool) -> Future[Inspection]:
        with self._lock:
            job = known = self._jobs.get(digest)
            if not job or _is_stale(job, is_awaited):
                job = self._jobs[digest] = _InspectionJob(version)
            if job is not known or (is_awaited and not job.result.done()):
                self._waiting.put((not is_awaited, next(self._sequence), job))
            self._jobs.move_to_end(digest)
            if len(self._jobs) > _MOST_KEPT:
                self._jobs.popitem(last=False)
            return job.result

    def _serve(self) -> None:
        """Callers wait without a timeout, so no error may end this thread or leave a job unfinished."""
        while True:
            *_, job = self._waiting.get()
            try:
                with Workspace(inspect=True) as workspace:
                    while True:
                        self._run_job(workspace, job)
                        *_, job = self._waiting.get(timeout=_LINGER_SECONDS)
            except queue.Empty:
                continue
            except Exception:
                log.exception("%s could not be checked.", dag_id := job.version.graph.dag_id)
                if not job.result.done():
                    job.result.set_exception(UserError(f"{dag_id} could not be checked. The server's log says why."))
                self.done += 1

    def _run_job(self, workspace: Workspace, job: _InspectionJob) -> None:
        if job.result.done():
            return
        # Findings are about the helper modules as they are now, and name their own paths.
        stored, file = job.version.graph, replace(job.version.file, snapshot=None)
        # The DAG process of an earlier inspection may still be alive, with old copies of the helper modules.
        workspace.dag_processes.get(file, fresh=True)
        process = loader.begin_loading(workspace, file)
        try:
            try:
                graph = loader.finish_loading(workspace, process, stored.dag_id)
            finally:
                job.files_read = process.loaded.files_read if process.loaded else ()
            assert process.loaded
            subject, has_siblings = Subject.among(process.loaded.facts, graph), len(process.loaded.graphs) > 1
            job.result.set_result((subject, checks.check_dag(file, subject, has_siblings=has_siblings)))
        except UserError as error:
            job.result.set_exception(error)
        # Getting a DAG process after it has loaded marks it as used, so that the pool may evict it.
        workspace.dag_processes.get(file)
        self.done += 1


def _is_stale(job: _InspectionJob, is_awaited: bool) -> bool:
    if not job.result.done():
        return False
    # A failed import is tried again, since a missing package may have been installed meanwhile.
    return (is_awaited and job.result.exception() is not None) or not dag_folder.unchanged(job.files_read)
