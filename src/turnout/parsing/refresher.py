"""Making sources ready to be read: checking their interpreters and fetching their repositories, each on a thread."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from turnout import dag_sources, interpreters, settings
from turnout.core.errors import UserError
from turnout.dag_sources import DagSource
from turnout.processes.loop import Loop
from turnout.store import source_states
from turnout.store.db.database import Database
from turnout.store.source_states import SourceState

if TYPE_CHECKING:
    from turnout.parsing.git.program import Git

_RETRY_SECONDS = 30.0
# A cancelled fetch gets this long to remove its key.
_CLOSE_SECONDS = 1.0


class _Refresh(NamedTuple):
    thread: threading.Thread
    git: "Git | None"
    # The stored commit when it began.
    stored_commit: str | None


def seconds_between(source: DagSource, *, has_failed: bool) -> float:
    return min(source.refresh_seconds, _RETRY_SECONDS) if has_failed else source.refresh_seconds


def is_stored_here(db: Database, source: DagSource) -> bool:
    """Whether this machine has the commit that is stored. Reading any other could take DAGs back to older code."""
    if not source.git:
        return True
    state = source_states.get(db, source.name)
    return bool(state and state.commit_id and (state.commit_id, state.root) == (source.commit(), str(source.root)))


class SourceRefresher:
    """`owner` is the scheduler's name, or None in a command. Unless it `records`, it changes only files."""

    def __init__(
        self,
        db: Database,
        loop: Loop,
        is_alive: Callable[[str], bool],
        owner: str | None = None,
        *,
        records: bool = True,
    ) -> None:
        self._db, self._loop, self._is_alive, self._owner, self._records = db, loop, is_alive, owner, records
        # By source, why its last refresh failed.
        self.errors: dict[str, str | None] = {}
        self._running: dict[str, _Refresh] = {}
        self._ended: dict[str, tuple[DagSource, str | None]] = {}
        self._fit: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def is_refreshing(self, source: DagSource) -> bool:
        return source.name in self._running

    def is_fit(self, source: DagSource) -> bool:
        return source.name in self._fit

    def is_ready(self, source: DagSource) -> bool:
        """Whether its files may be read and stored. If not, its DAGs stay as they are."""
        return self.is_fit(source) and not _is_missing(source) and is_stored_here(self._db, source)

    def begin(self, source: DagSource, *, fetch: bool = True) -> None:
        if self.is_refreshing(source):
            return
        git = None
        if source.git and fetch:
            from turnout.parsing.git.program import Git

            git = Git(settings.number("turnout", "git_timeout"))
        thread = threading.Thread(target=self._work, args=(source, git), daemon=True)
        self._running[source.name] = _Refresh(thread, git, source_states.commit_of(self._db, source.name))
        if git or not interpreters.is_own(source.interpreter):
            thread.start()
        else:
            self._work(source, None)

    def advance(self) -> list[DagSource]:
        """Stores the results of the refreshes that have ended, and returns their sources."""
        done = []
        for source, error in self._ended.copy().values():
            refresh = self._running[source.name]
            is_settled = not self._records or self._record(source, refresh, error)
            del self._ended[source.name], self._running[source.name]
            if is_settled:
                self.errors[source.name] = error
                done.append(source)
            else:
                self.begin(source)
        return done

    def close(self) -> None:
        fetches = [(each.git, each.thread) for each in self._running.values() if each.git]
        for git, _ in fetches:
            git.cancel()
        for _, thread in fetches:
            thread.join(_CLOSE_SECONDS)

    def _work(self, source: DagSource, git: "Git | None") -> None:
        error = None
        for step in (partial(self._check_interpreter, source), partial(_get_files, source, git)):
            try:
                step()
            except Exception as failure:
                error = error or f"The source {source.name} {failure}"
        self._ended[source.name] = source, error
        self._loop.post(lambda: None)

    def _check_interpreter(self, source: DagSource) -> None:
        try:
            interpreters.check(source.interpreter)
        except (UserError, OSError) as error:
            self._fit.discard(source.name)
            raise UserError(f"cannot use its interpreter. {error}") from None
        self._fit.add(source.name)

    def _record(self, source: DagSource, refresh: _Refresh, error: str | None) -> bool:
        """Returns False if another process has stored another commit meanwhile, since that may be the newer."""
        root, commit, now = str(source.root), source.commit(), time.time()
        before = source_states.get(self._db, source.name) or SourceState(source.name, root)
        # With no fetch, nothing is known of a repository's last error.
        is_news = refresh.git or (error != before.error and (error or not source.git))
        if not is_news and (source.git or not before.commit_id):
            return True
        if self._is_left_to_another(before, root, error):
            return True
        with self._db.transaction():
            state = source_states.get(self._db, source.name) or SourceState(source.name, root)
            if refresh.git and not error:
                if state.commit_id not in (refresh.stored_commit, commit):
                    return False
                state = replace(state, root=root, commit_id=commit, fetched_at=now)
            elif not source.git or not state.commit_id:
                state = replace(state, root=root, commit_id=commit)
            source_states.put(self._db, replace(state, owner=self._owner or state.owner, checked_at=now, error=error))
        return True

    def _is_left_to_another(self, state: SourceState, root: str, error: str | None) -> bool:
        """A scheduler takes a source over if it does better, or if that changes no path."""
        if not self._owner or not state.owner or state.owner == self._owner or not self._is_alive(state.owner):
            return False
        return bool(error) or (state.root != root and not state.error)


def _is_missing(source: DagSource) -> bool:
    """A missing DAGs folder has no DAGs. Any other missing folder is more likely a volume that is not mounted."""
    return not source.root.exists() and source.root != dag_sources.default().root


def _get_files(source: DagSource, git: "Git | None") -> None:
    if git and source.git:
        from turnout.parsing.git import checkouts

        try:
            checkouts.update(git, source, source.git)
        except UserError as error:
            kept = f"stays at the commit {commit[:12]}" if (commit := source.commit()) else "has no files here yet"
            raise UserError(f"cannot be fetched, and {kept}. {error}") from None
    elif not source.git and _is_missing(source):
        raise UserError(f"has no folder {source.root}. Its DAGs stay as they were.")
