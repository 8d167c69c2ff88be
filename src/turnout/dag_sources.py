"""The sources of DAG files that the settings name. Airflow calls them bundles."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from turnout import interpreters, settings
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.records import DEFAULT_SOURCE

BUNDLE_LIST_VARIABLE = "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"

_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_SECTION, _VARIABLE = "source.", "AIRFLOW__SOURCE_"
_LOCAL_CLASSES = ("airflow.dag_processing.bundles.local.LocalDagBundle",)
_GIT_CLASSES = (
    "airflow.providers.git.bundles.git.GitDagBundle",
    # Its place before it moved to the provider.
    "airflow.dag_processing.bundles.git.GitDagBundle",
)
_COMMON_KEYS = ("python", "refresh_interval")
_FOLDER_KEYS = ("path",)
_GIT_KEYS = ("repo_url", "git_conn_id", "tracking_ref", "subdir", "submodules", "sparse_dirs", "prune_dotgit_folder")
# With each, what Turnout does instead.
_IGNORED_KEYS = {
    "view_url_template": "shows the code on its own pages",
    "team_name": "has no teams: every source shares the connections, Variables and pools",
}
# Airflow looks this often at a bundle whose refresh_interval is 0.
_SHORTEST_REFRESH_SECONDS = 5.0


class GitRepository(NamedTuple):
    # It may hold a password. If it is empty, the connection's host is the URL.
    url: str
    ref: str
    # Our folder for the repository and its checkouts.
    folder: Path
    conn_id: str | None = None
    subdir: str = "."
    submodules: bool = False
    sparse_dirs: tuple[str, ...] = ()
    keeps_dot_git: bool = False

    @property
    def link(self) -> Path:
        """It leads to the current checkout, whose name is the commit, a dot, and more."""
        return self.folder / "current"

    @property
    def checkouts(self) -> Path:
        return self.folder / "checkouts"


class DagSource(NamedTuple):
    """A folder of DAG files, and the Python that imports them and runs their tasks."""

    name: str
    root: Path
    interpreter: str
    git: GitRepository | None = None
    # How often a repository is fetched, and unchanged files are imported again.
    refresh_seconds: float = 300.0
    warnings: tuple[str, ...] = ()

    def commit(self) -> str | None:
        """The commit that is checked out on this machine, if any."""
        try:
            return os.path.basename(os.readlink(self.git.link)).partition(".")[0] if self.git else None
        except OSError:
            return None


class _Declared(NamedTuple):
    name: str
    is_git: bool
    values: dict[str, Any]


def configured() -> list[DagSource]:
    """The bundles of Airflow's setting, or else the DAGs folder. Then one source for each [source.NAME] section."""
    declared = list(_bundles()) or [_Declared(DEFAULT_SOURCE, False, {})]
    for name, values in _sections().items():
        is_git = "repo_url" in values or "git_conn_id" in values
        if is_git or "path" in values:
            declared.append(_Declared(name, is_git, values))
        elif known := next((each for each in declared if _spelling(each.name) == _spelling(name)), None):
            # This gives a bundle an interpreter, and leaves the list as Airflow needs it.
            known.values.update(values)
        else:
            hint = did_you_mean(name, [each.name for each in declared])
            raise UserError(f"The source {name} needs a path, a repo_url or a git_conn_id.{hint}")
    sources = [_source(each) for each in declared]
    for one, other in itertools.permutations(sources, 2):
        _require_apart(one, other)
    return sources


def default() -> DagSource:
    """The DAGs folder. It stands in for the source of a file that has none."""
    return _source(_Declared(DEFAULT_SOURCE, False, {}))


def named(name: str, sources: list[DagSource] | None = None) -> DagSource | None:
    return next((each for each in sources or configured() if each.name == name), None)


def containing(path: str | Path, sources: list[DagSource] | None = None) -> DagSource | None:
    return next((each for each in sources or configured() if Path(path).is_relative_to(each.root)), None)


def chosen(names: tuple[str, ...]) -> list[DagSource]:
    """The sources with these names. With no name, all of them."""
    by_name = {each.name: each for each in configured()}
    for name in names:
        if name not in by_name:
            hint = did_you_mean(name, by_name) or f" The sources are {listing(list(by_name), most=10)}."
            raise UserError(f"There is no source {name!r}.{hint}")
    return [each for name, each in by_name.items() if not names or name in names]


def _spelling(name: str) -> str:
    """Names that differ only in case or punctuation are one name, since an environment variable cannot tell them."""
    return re.sub(r"[.-]", "_", name.lower())


def _sections() -> dict[str, dict[str, Any]]:
    in_file = [(section, key) for section, key in settings.in_config_file() if section.startswith(_SECTION)]
    sections: dict[str, dict[str, Any]] = {}
    for section, key in in_file:
        sections.setdefault(section.removeprefix(_SECTION), {})[key] = settings.text(section, key)
    names = {_spelling(name): name for name in sections}
    for variable in sorted(each for each in os.environ if each.startswith(_VARIABLE)):
        name, _, key = variable.removeprefix(_VARIABLE).lower().rpartition("__")
        if name:
            value = settings.lookup(_SECTION + name, key)
            sections.setdefault(names.get(_spelling(name), name), {})[key] = value
    return {name: {key: value for key, value in values.items() if value} for name, values in sections.items()}


def _bundles() -> Iterator[_Declared]:
    if not (text := (settings.lookup("dag_processor", "dag_bundle_config_list") or "").strip()):
        return
    import json

    subject = "The setting [dag_processor] dag_bundle_config_list"
    try:
        bundles = json.loads(text)
    except ValueError as error:
        raise UserError(f"{subject} is not valid JSON: {error}.") from None
    entries: list[Any] = bundles if isinstance(bundles, list) else [None]
    for bundle in entries:
        given = dict(bundle) if isinstance(bundle, dict) else {}
        name, classpath, kwargs = given.pop("name", None), given.pop("classpath", None), given.pop("kwargs", {})
        if not (isinstance(name, str) and isinstance(classpath, str) and isinstance(kwargs, dict)):
            raise UserError(f"{subject} must be a list of objects, each with a name, a classpath and kwargs.")
        if classpath not in _LOCAL_CLASSES + _GIT_CLASSES:
            raise UserError(
                f"The bundle {name} is a {classpath}, but Turnout has only {_LOCAL_CLASSES[0]} and "
                f"{_GIT_CLASSES[0]}. Copy its files to a folder or a repository, and name that."
            )
        values = {key: value for key, value in (kwargs | given).items() if value not in (None, "")}
        yield _Declared(name, classpath in _GIT_CLASSES, values)


def _source(declared: _Declared) -> DagSource:
    name, is_git, values = declared
    if not _NAME.fullmatch(name):
        raise UserError(f"{name!r} cannot be a source's name. Use up to 100 letters, digits, '_', '-' and '.'.")
    keys = _COMMON_KEYS + (_GIT_KEYS if is_git else _FOLDER_KEYS)
    for key in values.keys() - {*keys, *_IGNORED_KEYS}:
        hint = did_you_mean(key, keys) or f" It takes {listing(keys, most=20)}."
        raise UserError(f"The source {name} is a {'git repository' if is_git else 'folder'}, and has no {key}.{hint}")
    git = _repository(declared) if is_git else None
    path, python = _text(declared, "path"), _text(declared, "python")
    root = git.link / git.subdir if git else settings.absolute(path) if path else settings.path("core", "dags_folder")
    seconds = _parsed(declared, "refresh_interval", float, "a number of seconds")
    if seconds is None:
        seconds = settings.number("dag_processor", "refresh_interval")
    warnings = (
        f"The source {name} sets {key}, but Turnout {instead}."
        for key, instead in _IGNORED_KEYS.items()
        if key in values
    )
    return DagSource(
        name,
        root,
        interpreters.find(python) if python else interpreters.default(),
        git=git,
        refresh_seconds=seconds if seconds > 0 else _SHORTEST_REFRESH_SECONDS,
        warnings=tuple(warnings),
    )


def _repository(declared: _Declared) -> GitRepository:
    name, _, values = declared
    url, ref = _text(declared, "repo_url"), _text(declared, "tracking_ref") or "HEAD"
    if url.startswith("-"):
        raise UserError(f"The repo_url of the source {name} starts with a dash.")
    if re.search(r"^[-+]|[\s:*?\[\\^~]|\.\.", ref):
        raise UserError(f"The tracking_ref of the source {name} is {ref!r}, but must be a branch, a tag or a commit.")
    sparse = values.get("sparse_dirs", [])
    sparse = sparse if isinstance(sparse, list) else str(sparse).split(",")
    storage = settings.lookup("dag_processor", "dag_bundle_storage_path")
    return GitRepository(
        url,
        ref,
        (settings.absolute(storage) / "turnout-sources" if storage else settings.home() / "sources") / name,
        _text(declared, "git_conn_id") or None,
        _within_repository(name, "subdir", _text(declared, "subdir")),
        bool(_parsed(declared, "submodules", settings.truth, "True or False")),
        tuple(_within_repository(name, "sparse_dirs", str(each).strip()) for each in sparse),
        _parsed(declared, "prune_dotgit_folder", settings.truth, "True or False") is False,
    )


def _within_repository(name: str, key: str, folder: str) -> str:
    if (normal := os.path.normpath(folder)).split("/")[0] in ("", ".."):
        raise UserError(f"The {key} of the source {name} is {folder!r}, but must be a folder within the repository.")
    return normal


def _text(declared: _Declared, key: str) -> str:
    if not isinstance(value := declared.values.get(key, ""), str) or "\0" in value:
        raise UserError(f"The {key} of the source {declared.name} must be text.")
    return value.strip()


def _parsed(declared: _Declared, key: str, parse: Callable[[str], float], expected: str) -> float | None:
    if (value := declared.values.get(key)) is None:
        return None
    try:
        return parse(str(value))
    except (KeyError, ValueError):
        raise UserError(f"The {key} of the source {declared.name} is {value!r}, but must be {expected}.") from None


def _require_apart(one: DagSource, other: DagSource) -> None:
    if _spelling(one.name) == _spelling(other.name):
        raise UserError(f"Two sources are named {one.name}. Give each its own name.")
    inner, outer = (each.git.folder if each.git else each.root for each in (one, other))
    if inner.is_relative_to(outer) or Path(os.path.realpath(inner)).is_relative_to(os.path.realpath(outer)):
        raise UserError(
            f"The folder of the source {one.name} ({inner}) is within that of {other.name} ({outer}). "
            "Give each source a folder of its own."
        )
