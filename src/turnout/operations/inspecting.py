"""What `check` finds in stored versions of DAGs, for a server. Files are imported by hosts, and each only once."""

import itertools
import logging
import queue
import threading
from collections import OrderedDict
from concurrent.futures import Future

from turnout.analysis.subject import Subject
from turnout.core.errors import Refusal
from turnout.operations import checking, loading
from turnout.operations.workspace import Workspace
from turnout.store.versions import Version

log = logging.getLogger("turnout.web")

_MOST_KEPT = 2000
# A page of DAGs asks for one after the other, and they should share the hosts' base process.
_LINGER_SECONDS = 1.0

Inspection = tuple[Subject, checking.Checked]


class Inspector:
    """Works through one version at a time, so that a long list of DAGs takes at most one core."""

    def __init__(self) -> None:
        # Rises whenever there is a new result.
        self.done = 0
        self._lock = threading.Lock()
        self._results: OrderedDict[str, Future[Inspection]] = OrderedDict()
        self._waiting: queue.PriorityQueue[tuple[bool, int, Version, Future[Inspection]]] = queue.PriorityQueue()
        self._tickets = itertools.count()
        threading.Thread(target=self._serve, name="inspector", daemon=True).start()

    def peek(self, digest: str, version: Version) -> checking.Checked | None:
        """The findings if they are at hand. If not, they soon will be."""
        result = self._ask(digest, version, is_awaited=False)
        return result.result()[1] if result.done() and not result.exception() else None

    def inspect(self, digest: str, version: Version) -> Inspection:
        return self._ask(digest, version, is_awaited=True).result()

    def _ask(self, digest: str, version: Version, *, is_awaited: bool) -> Future[Inspection]:
        with self._lock:
            result = self._results.get(digest)
            # The cure for a failed import may be a package that has since been installed.
            is_new = not result or (is_awaited and result.done() and result.exception() is not None)
            if not result or is_new:
                result = self._results[digest] = Future()
            if is_new or (is_awaited and not result.done()):
                self._waiting.put((not is_awaited, next(self._tickets), version, result))
            self._results.move_to_end(digest)
            if len(self._results) > _MOST_KEPT:
                self._results.popitem(last=False)
            return result

    def _serve(self) -> None:
        while True:
            job = self._waiting.get()
            with Workspace(inspect=True) as workspace:
                try:
                    while True:
                        self._settle(workspace, *job[2:])
                        job = self._waiting.get(timeout=_LINGER_SECONDS)
                except queue.Empty:
                    continue

    def _settle(self, workspace: Workspace, version: Version, result: Future[Inspection]) -> None:
        if result.done():
            return
        try:
            host = loading.begin_loading(workspace, version.file)
            graph = loading.finish_loading(workspace, host, version.graph.dag_id)
            assert host.loaded
            subject, has_siblings = Subject.among(host.loaded.facts, graph), len(host.loaded.graphs) > 1
            result.set_result((subject, checking.check_dag(version.file, subject, has_siblings=has_siblings)))
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("%s could not be checked.", version.graph.dag_id)
            result.set_exception(error)
        # A host that has been asked for once it has loaded counts as used, and may make room for the next.
        workspace.hosts.get(version.file)
        self.done += 1
