"""A source's folder in our home: a bare repository, a checkout for each commit, and a link to the current one."""

import contextlib
import fcntl
import filecmp
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from turnout.core.errors import UserError
from turnout.dag_sources import DagSource, GitRepository
from turnout.parsing.git import credentials
from turnout.parsing.git.program import Git

_TRACKED = "refs/heads/turnout/tracked"
# A running task may still be reading files from a checkout that has been replaced.
_KEEP_SECONDS = 3600
_MOST_KEPT = 3
_LOCK_POLL_SECONDS = 0.05


def update(git: Git, source: DagSource, repository: GitRepository) -> None:
    """Fetches the ref, and moves the link to its commit. If that fails, the link stays where it is."""
    try:
        repository.checkouts.mkdir(parents=True, exist_ok=True)
        with _locked(git, repository.folder), _scratch(repository.folder) as scratch:
            url = credentials.log_in(git, source, repository, scratch)
            commit = _fetch(git, repository, url)
            options = repository.subdir, repository.submodules, repository.sparse_dirs, repository.keeps_dot_git
            prefix = f"{commit}.{zlib.crc32(ascii(options).encode()):08x}."
            if not (source.root.is_dir() and repository.link.resolve().name.startswith(prefix)):
                _check_out(git, repository, url, commit, scratch / "checkout")
                _make_current(repository, scratch, prefix + os.urandom(4).hex())
            _remove_old(repository)
    except (UserError, OSError, ValueError) as error:
        raise UserError(git.masked(str(error))) from None


@contextlib.contextmanager
def _locked(git: Git, folder: Path) -> Iterator[None]:
    with open(folder / "lock", "a") as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(min(_LOCK_POLL_SECONDS, git.seconds_left()))
        yield


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A folder that only we can read. It has a fixed name, so that what a killed fetch has left is removed."""
    shutil.rmtree(scratch := folder / "scratch", ignore_errors=True)
    scratch.mkdir(0o700)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _fetch(git: Git, repository: GitRepository, url: str) -> str:
    """The URL is given each time, and so is in no file of the repository."""
    bare, ref = repository.folder / "repository.git", repository.ref.removeprefix("origin/")
    # A git that was killed leaves these, and then no other would run.
    for stale in [*bare.glob("*.lock"), *bare.glob("refs/**/*.lock"), *bare.glob("objects/pack/tmp_*")]:
        stale.unlink()
    git(repository.folder, "init", "--quiet", "--bare", bare)
    git.configure("safe.bareRepository", "all")

    def commit_of(name: str) -> str:
        return git(bare, "rev-list", "--max-count=1", "--ignore-missing", f"{name}^{{commit}}", "--")

    fetch = "fetch", "--quiet", "--no-tags", "--no-recurse-submodules"
    if not re.fullmatch(r"[0-9a-fA-F]{4,64}", ref):
        git(bare, *fetch, "--", url, f"+{ref}:refs/turnout/fetched")
        commit = commit_of("refs/turnout/fetched")
    elif (commit := commit_of(ref)) != ref.lower():
        # Not every server gives out a commit by its id, and none by a short one.
        git(bare, *fetch, "--prune", "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        commit = commit_of(ref)
    if not commit:
        raise UserError(f"No branch or tag of the repository has the commit {ref}.")
    git(bare, "update-ref", _TRACKED, commit)
    return commit


def _check_out(git: Git, repository: GitRepository, url: str, commit: str, folder: Path) -> None:
    sharing = [] if repository.keeps_dot_git else ["--shared"]
    git(repository.folder, "clone", "--quiet", "--no-checkout", "--origin=origin", *sharing, "repository.git", folder)
    # Submodules and Git LFS find their own addresses from this one.
    git(folder, "remote", "set-url", "origin", "--", url)
    if repository.sparse_dirs:
        git(folder, "sparse-checkout", "set", "--cone", "--stdin", stdin="\n".join(repository.sparse_dirs))
    git(folder, "checkout", "--quiet", "--force", "--detach", commit)
    if repository.submodules:
        if url.startswith(("/", "file:")):
            git.configure("protocol.file.allow", "always")
        git(folder, "submodule", "--quiet", "update", "--init", "--recursive")
    root = Path(os.path.realpath(folder / repository.subdir))
    if not (root.is_dir() and root.is_relative_to(folder.resolve())):
        raise UserError(f"The commit {commit[:12]} has no folder {repository.subdir}.")
    if not repository.keeps_dot_git:
        shutil.rmtree(folder / ".git")
        for of_submodule in list(folder.rglob(".git")) if repository.submodules else ():
            of_submodule.unlink()


def _make_current(repository: GitRepository, scratch: Path, name: str) -> None:
    checkout = (scratch / "checkout").rename(repository.checkouts / name)
    if repository.link.exists():
        _keep_times(repository.link, checkout)
        # From now on, its time is when it was replaced, or when a run last needed it.
        os.utime(repository.link)
    (scratch / "link").symlink_to(checkout.relative_to(repository.folder))
    (scratch / "link").replace(repository.link)


def _keep_times(old: Path, new: Path) -> None:
    """A file with the same bytes gets its old time, so that only what a commit has changed is imported again."""
    filecmp.clear_cache()
    for parent, _, names in os.walk(new):
        for path in (Path(parent, name) for name in names):
            before = old / path.relative_to(new)
            with contextlib.suppress(OSError):
                if not path.is_symlink() and filecmp.cmp(before, path, shallow=False):
                    os.utime(path, ns=(time.time_ns(), before.stat().st_mtime_ns))


def _remove_old(repository: GitRepository) -> None:
    current, checkouts = repository.link.resolve().name, repository.checkouts.iterdir()
    replaced = sorted(((each.stat().st_mtime, each) for each in checkouts if each.name != current), reverse=True)
    for place, (replaced_at, checkout) in enumerate(replaced):
        if place >= _MOST_KEPT or replaced_at < time.time() - _KEEP_SECONDS:
            shutil.rmtree(checkout, ignore_errors=True)
