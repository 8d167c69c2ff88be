"""The DAG files that a user means by a file, a folder, or a revision of the git repository at hand."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from turnout import dag_folder, settings
from turnout.core.errors import UserError
from turnout.operations import environment

_FOLDERS = ("dags_folder", "plugins_folder")


class Revision(NamedTuple):
    name: str
    repository: Path
    tree: str
    # Within the repository. None if the user gave none.
    path: Path | None


class Files(NamedTuple):
    path: Path
    # For a revision: the folder that its files are in, and the working tree that this stands for.
    copy: Path | None = None
    repository: Path | None = None

    def in_working_tree(self, text: str) -> str:
        """Replaces the paths of the copy, which is soon gone."""
        return text.replace(str(self.copy), str(self.repository)) if self.copy else text


def parse(text: str) -> Path | Revision:
    """A path that exists, or else REVISION or REVISION:PATH as git reads them."""
    if dag_folder.exists(text):
        return Path(text).absolute()
    name, _, path = text.partition(":")
    try:
        repository = Path(_git(Path.cwd(), "rev-parse", "--show-toplevel"))
        tree = _git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}")
    except UserError as error:
        raise UserError(f"{text} is no file or folder, and no git revision. {error}") from None
    if not path:
        return Revision(name, repository, tree, None)
    whole = Path(os.path.normpath((Path.cwd() if path.split("/")[0] in (".", "..") else repository) / path))
    if not whole.is_relative_to(repository):
        raise UserError(f"{path} is outside the repository {repository}.")
    if not _git(repository, "--literal-pathspecs", "ls-tree", tree, "--", str(inside := whole.relative_to(repository))):
        raise UserError(f"The revision {name} has no file or folder {inside}.")
    return Revision(name, repository, tree, inside)


def completed(one: Path | Revision, other: Path | Revision) -> Path | Revision:
    """A revision with no path takes the other's, or else the DAGs folder, or else the working directory."""
    if isinstance(one, Path) or one.path is not None:
        return one
    beside = other if isinstance(other, Path) else other.path and other.repository / other.path
    wanted = [
        Path(os.path.realpath(each))
        for each in ([beside] if beside else [settings.path("core", "dags_folder"), Path.cwd()])
    ]
    if not (inside := [each for each in wanted if each.is_relative_to(one.repository)]):
        raise UserError(f"{beside} is outside the repository of {one.name}. Give a path: {one.name}:PATH")
    return one._replace(path=inside[0].relative_to(one.repository))


@contextmanager
def opened(given: Path | Revision) -> Iterator[Files]:
    """A revision is copied whole, and the folders that DAG files import from lead into the copy meanwhile."""
    if isinstance(given, Path):
        yield Files(given)
        return
    repository = given.repository
    with tempfile.TemporaryDirectory(prefix="turnout-diff-") as scratch:
        copy = Path(os.path.realpath(scratch), "tree")
        # With an index of its own, nothing of the user's changes. `git archive` would obey export-ignore.
        index = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        _git(repository, "read-tree", "--no-sparse-checkout", given.tree, env=index)
        _git(repository, "checkout-index", "--all", f"--prefix={copy}/", env=index)

        def in_copy(folder: str) -> str:
            real = Path(os.path.realpath(folder))
            moved = copy / real.relative_to(repository) if real.is_relative_to(repository) else None
            # What git does not have, such as a virtual environment, stays where it is.
            return str(moved) if moved and moved.exists() else folder

        moved = {settings.variable("core", each): in_copy(str(settings.path("core", each))) for each in _FOLDERS}
        if search_path := os.environ.get("PYTHONPATH"):
            moved["PYTHONPATH"] = os.pathsep.join(map(in_copy, search_path.split(os.pathsep)))
        with environment.overridden(moved):
            yield Files(copy / (given.path or ""), copy, repository)


def _git(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env={**os.environ, **(env or {})}, capture_output=True, check=False
        )
    except OSError as error:
        raise UserError(f"git cannot be run: {error.strerror}.") from None
    if done.returncode:
        raise UserError(f"git says: {os.fsdecode(done.stderr).strip().removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout).removesuffix("\n")
