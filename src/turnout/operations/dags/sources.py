"""The sources, for a command: fetching those that no scheduler keeps current, and describing them."""

import os
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from turnout import dag_sources, interpreters
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.dag_sources import DagSource
from turnout.operations.workspace import Workspace
from turnout.parsing import sync
from turnout.parsing.refresher import SourceRefresher, is_stored_here
from turnout.store import dags, source_states
from turnout.store.dags import DagRecord
from turnout.store.source_states import SourceState


class SourceDetails(NamedTuple):
    name: str
    state: str
    location: str
    ref: str | None
    commit: str | None
    fetched_at: float | None
    python: str
    dags: int
    error: str | None


def refreshed(workspace: Workspace, sources: list[DagSource], *, fetch: bool) -> Generator[list[DagSource], None, None]:
    """Yields the sources that may be read and stored, as they become so. Without `fetch`, it fetches only if due."""
    # What a scheduler has found matters more than what this command's own machine and settings give.
    records = fetch or not owners.is_alive(SCHEDULER)
    with closing(SourceRefresher(workspace.db, workspace.loop, owners.is_alive, records=records)) as refreshes:
        for source in sources:
            refreshes.begin(source, fetch=fetch or _is_fetch_due(workspace, source))
        for done in _as_they_end(workspace, refreshes):
            yield list(filter(refreshes.is_ready, done))


def roots(workspace: Workspace, only: list[DagSource] | None = None) -> tuple[list[Path], dict[str, str]]:
    """The folders to read, and by folder the errors of the sources. Nothing is stored."""
    sources = only or workspace.sources
    if sources == [dag_sources.default()]:
        # That needs no database.
        interpreters.check(sources[0].interpreter)
        return [sources[0].root], {}
    with closing(SourceRefresher(workspace.db, workspace.loop, owners.is_alive, records=False)) as refreshes:
        for source in sources:
            refreshes.begin(source, fetch=not is_stored_here(workspace.db, source) or _is_fetch_due(workspace, source))
        list(_as_they_end(workspace, refreshes))
    errors = {str(each.root): error for each in sources if (error := refreshes.errors[each.name])}
    return [each.root for each in sources if refreshes.is_fit(each) and each.root.exists()], errors


def path_here(workspace: Workspace, dag: DagRecord) -> Path:
    """Where this machine has the DAG's file. The scheduler's checkout may be on another, and then this one fetches."""
    source, state = dag_sources.named(dag.source, workspace.sources), source_states.get(workspace.db, dag.source)
    if not source or not state or is_stored_here(workspace.db, source):
        return Path(dag.path)
    if error := roots(workspace, [source])[1].get(str(source.root)):
        raise UserError(error)
    return source.root / os.path.relpath(dag.path, state.root)


def describe(workspace: Workspace) -> list[SourceDetails]:
    from turnout.parsing.git.credentials import without_login

    def details(source: DagSource) -> SourceDetails:
        if not owners.is_alive(SCHEDULER):
            sync.note_snapshot(workspace.db, source)
        state, git = source_states.get(workspace.db, source.name) or SourceState(source.name, ""), source.git
        url = git and (without_login(git.url) or f"the host of the connection {git.conn_id or 'git_default'}")
        return SourceDetails(
            name=source.name,
            state=_in_a_word(source, state),
            location=url or str(source.root),
            ref=git.ref if git else None,
            commit=state.commit_id,
            fetched_at=state.fetched_at,
            python=source.interpreter,
            dags=len(dags.ids_in_source(workspace.db, source.name)),
            error=state.error or state.warning,
        )

    return [details(source) for source in workspace.sources]


def _in_a_word(source: DagSource, state: SourceState) -> str:
    if state.error or state.warning:
        return "failing" if state.error else "too large"
    return "not fetched" if source.git and not state.commit_id else "ok"


def _as_they_end(workspace: Workspace, refreshes: SourceRefresher) -> Generator[list[DagSource], None, None]:
    while refreshes.is_busy:
        if done := refreshes.advance():
            yield done
        else:
            workspace.loop.wait()


def _is_fetch_due(workspace: Workspace, source: DagSource) -> bool:
    """With no scheduler, a command fetches. But after a fetch that hung, not every command waits as long again."""
    if not source.git or owners.is_alive(SCHEDULER):
        return False
    from turnout.parsing.git.program import TIMEOUT_SETTING

    state = source_states.get(workspace.db, source.name) or SourceState(source.name, "")
    return TIMEOUT_SETTING not in (state.error or "") or time.time() >= state.checked_at + source.refresh_seconds
