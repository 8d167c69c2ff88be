"""The project that DAGs are checked against: the files that a command has loaded, or what is stored."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from turnout import dag_folder, dag_sources, settings
from turnout.analysis.checks.across_dags.project import Project, pool_users
from turnout.core.assets import AssetEvent
from turnout.core.errors import UserError
from turnout.core.graph import Graph, is_template
from turnout.operations.access.per_view import PerView
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import ParseResult

if TYPE_CHECKING:
    from turnout.store.db.database import Database

_MOST_MISTAKES = 5


class _Deployment(NamedTuple):
    """What only a database shows."""

    pools: frozenset[str] | None = None
    events: tuple[AssetEvent, ...] = ()
    roles: frozenset[str] | None = None


def of_files(
    workspace: Workspace, paths: Sequence[Path], results: Sequence[ParseResult], *, is_intact: bool
) -> Project:
    """`paths` are those that the user named, if any. `is_intact` is whether every source and file could be loaded."""
    graphs = [graph for each in results for graph in each.loaded.graphs]
    loaded = {each.file.path for each in results if not each.loaded.import_error}
    roots = {each.file.root for each in results}

    @functools.cache
    def other_words() -> set[str]:
        files = (path for root in roots for path in dag_folder.find(Path(root)) if str(path) not in loaded)
        return set(_quoted_in(files))

    deployment = _deployment_if_any(workspace) if any(map(_needs_database, graphs)) else _Deployment()
    is_whole = is_intact and _is_all(workspace.sources, paths) and not _leans_on_others(graphs)
    return Project(
        graphs, is_whole=is_whole, is_in_other_files=lambda name: name in other_words(), **deployment._asdict()
    )


def _is_all(sources: list[dag_sources.DagSource], paths: Sequence[Path]) -> bool:
    folders = [path.resolve() for path in paths if path.is_dir()]
    roots = [each.root.resolve() for each in sources]
    if not paths or all(any(map(root.is_relative_to, folders)) for root in roots):
        return True
    # Another folder counts as the DAGs folder, unless it is a part of one, or there are several sources.
    others = [folder for folder in folders if not any(map(folder.is_relative_to, roots))]
    return len(sources) == 1 and any(folder.name == "dags" or "dags" not in folder.parts for folder in others)


def _leans_on_others(graphs: Sequence[Graph]) -> bool:
    """So many unknown DAGs are no mistakes: this repository is deployed beside another."""
    absent = {each for each in _named_by(graphs) if not is_template(each)} - {graph.dag_id for graph in graphs}
    return len(absent) > _MOST_MISTAKES


def _named_by(graphs: Sequence[Graph]) -> set[str]:
    tasks = (task for graph in graphs for task in graph.tasks)
    return {
        each for task in tasks if (each := task.senses or task.triggers or (task.dependent and task.dependent.dag_id))
    }


def _quoted_in(files: Iterable[Path]) -> Iterator[str]:
    """The strings and the names of functions in the files, since a DAG or an asset may be named after its function."""
    for path in files:
        with suppress(UserError):
            for found in re.findall(r"""(?=["']([^"'\n]+)["'])|\bdef (\w+)""", dag_folder.read(path).text):
                yield from found


def _needs_database(graph: Graph) -> bool:
    return bool(graph.asset_condition) or bool(pool_users(graph)) or bool(graph.access_control)


def _deployment_if_any(workspace: Workspace) -> _Deployment:
    """A check in CI makes no database, and does without one that it cannot reach."""
    from turnout.store.db import address

    with suppress(UserError):
        if address.postgres_url() or (settings.home() / "turnout.db").exists():
            return _deployment(workspace.db)
    return _Deployment()


def _deployment(db: "Database") -> _Deployment:
    from turnout.store import asset_searches, assets, pools
    from turnout.store.access import roles
    from turnout.store.dependencies import graphs

    names = frozenset(pools.by_name(db))
    events = tuple(each.record.event for each in asset_searches.last_events(db, assets.URI).values())
    is_deployed, own_roles = bool(graphs.current(db)), frozenset(each.name for each in roles.find(db))
    return _Deployment(
        names if len(names) > 1 or is_deployed else None, events, own_roles if own_roles or is_deployed else None
    )


def around_file(db: "Database", own: Sequence[Graph]) -> Project:
    """The DAGs of one file, and the stored ones that they name, unless their files have changed since."""
    from turnout.store import dags, versions

    records = filter(None, (dags.get(db, dag_id) for dag_id in _named_by(own) - {graph.dag_id for graph in own}))
    current = [
        versions.load(db, each.version_id).graph
        for each in records
        if each.is_active
        and (file := dags.file(db, each.path))
        and not file.error
        and dag_folder.unchanged(file.stamps)
    ]
    # No scheduler need have stored the other DAGs, so any name may be one of theirs.
    return Project([*own, *current], is_in_other_files=lambda _: True, **_deployment(db)._asdict())


class StoredProject:
    """The DAGs that the sources have now. It keeps their graphs, and what was worked out of them, until one changes."""

    def __init__(self) -> None:
        self._last = PerView[tuple[object, dict[str, Graph], Project]]()

    def current(self, db: "Database") -> Project:
        from turnout.store import dags
        from turnout.store.dependencies import graphs

        digests, deployment = graphs.current(db).keys(), _deployment(db)
        broken = tuple(path for path, file in dags.files(db).items() if file.error)
        last_basis, known, project = self._last.get(db) or (None, {}, Project(()))
        if last_basis != (basis := (set(digests), deployment, broken)):
            known = {digest: known[digest] for digest in digests & known.keys()}
            known |= graphs.by_digest(db, digests - known.keys())
            # Any name may be that of a hidden DAG.
            is_elsewhere = bool if db.visible else set(_quoted_in(map(Path, broken))).__contains__
            is_whole = not (broken or db.visible)
            project = Project(known.values(), is_whole=is_whole, is_in_other_files=is_elsewhere, **deployment._asdict())
            self._last.put(db, (basis, known, project))
        return project
