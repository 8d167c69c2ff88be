"""What `check` finds in stored versions of DAGs, for a server. Files are imported by hosts, and each only once."""

import itertools
import logging
import queue
import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field

from turnout import dag_folder
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError
from turnout.core.records import Stamp
from turnout.operations.dags import checks, loader
from turnout.operations.workspace import Workspace
from turnout.store.versions import Version

log = logging.getLogger("turnout.web")

_MOST_KEPT = 2000
# A page of DAGs asks for one after the other, and they should share the hosts' base process.
_LINGER_SECONDS = 1.0

Inspection = tuple[Subject, checks.Checked]


@dataclass
class _Job:
    version: Version
    result: Future[Inspection] = field(default_factory=Future)
    # Findings rest on the helper modules too, which are no part of a version.
    files_read: tuple[Stamp, ...] = ()


class Inspector:
    """Works through one version at a time, so that a long list of DAGs takes at most one core."""

    def __init__(self) -> None:
        # Rises whenever there is a new result.
        self.done = 0
        self._lock = threading.Lock()
        self._jobs: OrderedDict[str, _Job] = OrderedDict()
        self._waiting: queue.PriorityQueue[tuple[bool, int, _Job]] = queue.PriorityQueue()
        self._tickets = itertools.count()
        threading.Thread(target=self._serve, name="inspector", daemon=True).start()

    def peek(self, digest: str, version: Version) -> checks.Checked | None:
        """The findings if they are at hand. If not, they soon will be."""
        result = self._ask(digest, version, is_awaited=False)
        return result.result()[1] if result.done() and not result.exception() else None

    def inspect(self, digest: str, version: Version) -> Inspection:
        return self._ask(digest, version, is_awaited=True).result()

    def _ask(self, digest: str, version: Version, *, is_awaited: bool) -> Future[Inspection]:
        with self._lock:
            job = known = self._jobs.get(digest)
            if not job or _is_stale(job, is_awaited):
                job = self._jobs[digest] = _Job(version)
            if job is not known or (is_awaited and not job.result.done()):
                self._waiting.put((not is_awaited, next(self._tickets), job))
            self._jobs.move_to_end(digest)
            if len(self._jobs) > _MOST_KEPT:
                self._jobs.popitem(last=False)
            return job.result

    def _serve(self) -> None:
        """Callers wait without a limit, so nothing may end this thread or leave a job open."""
        while True:
            *_, job = self._waiting.get()
            try:
                with Workspace(inspect=True) as workspace:
                    while True:
                        self._settle(workspace, job)
                        *_, job = self._waiting.get(timeout=_LINGER_SECONDS)
            except queue.Empty:
                continue
            except Exception:
                log.exception("%s could not be checked.", dag_id := job.version.graph.dag_id)
                if not job.result.done():
                    job.result.set_exception(UserError(f"{dag_id} could not be checked. The server's log says why."))
                self.done += 1

    def _settle(self, workspace: Workspace, job: _Job) -> None:
        if job.result.done():
            return
        _, stored, file = job.version
        # The host of the last inspection may still be about, with the helper modules as they were.
        workspace.dag_processes.get(file, fresh=True)
        host = loader.begin_loading(workspace, file)
        try:
            try:
                graph = loader.finish_loading(workspace, host, stored.dag_id)
            finally:
                job.files_read = host.loaded.files_read if host.loaded else ()
            assert host.loaded
            subject, has_siblings = Subject.among(host.loaded.facts, graph), len(host.loaded.graphs) > 1
            job.result.set_result((subject, checks.check_dag(file, subject, has_siblings=has_siblings)))
        except UserError as refusal:
            job.result.set_exception(refusal)
        # A host that has been asked for once it has loaded counts as used, and may make room for the next.
        workspace.dag_processes.get(file)
        self.done += 1


def _is_stale(job: _Job, is_awaited: bool) -> bool:
    if not job.result.done():
        return False
    # The cure for a failed import may be a package that has since been installed.
    return (is_awaited and job.result.exception() is not None) or not dag_folder.unchanged(job.files_read)
