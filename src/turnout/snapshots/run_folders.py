"""The folder that tries run in once the source's own no longer holds their code: that code, and links to the data."""

import contextlib
import os
import shutil
import zlib
from pathlib import Path

from turnout.core.snapshots import Snapshot
from turnout.snapshots import copies

# How far above its source's root a file can look, as for ../include.
_LINKED_PARENTS = 2


def make(snapshot: Snapshot, root: Path, data: Path, *, written: set[str], hidden: set[str]) -> Path:
    """It has the name of `root`, and links to all that `data` has but the snapshot's code and the `hidden` files.

    Code that tasks have `written` counts as data. Stored data fills in for what `data` lacks.
    """
    files = copies.files_of(snapshot.digest)
    top = files.with_name(f"{zlib.crc32(os.fsencode(f'{root} {data}')):08x}")
    # DAG files make ids from the names of the folders that they are in.
    own = Path(*root.parts[1:][-1 - _LINKED_PARENTS :])
    code = snapshot.code.keys() - written
    with_code = {"", *_folders_of(set(snapshot.code))}
    # A folder that has only hidden files gets no link. One that has data too must be a real folder.
    hidden = hidden | {each for each in _folders_of(hidden) - with_code if _has_only(data, each, hidden)}
    folders = with_code | (_folders_of(hidden) - hidden)

    def add_data(top: Path) -> None:
        for folder in sorted(folders):
            if not any((top / own / each).is_symlink() for each in Path(folder, "_").parents):
                (ours := top / own / folder).mkdir(parents=True, exist_ok=True)
                paths = {name: os.path.join(folder, name) for name in _names(data / folder)}
                names = [name for name, path in paths.items() if path not in code and path not in hidden]
                _link(data / folder, ours, [name for name in names if paths[name] not in folders], files / folder)
                stored = [name for name in _names(files / folder) if os.path.join(folder, name) not in folders]
                _fill_in(files / folder, ours, stored)
        for theirs, ours in zip(data.parents, own.parents[:-1], strict=False):
            _link(theirs, top / ours, _names(theirs))

    if top.exists():
        with copies.explained(top):
            add_data(top)
    else:
        with copies.made_at_once(top) as made:
            add_data(made)
    return top / own


def _folders_of(paths: set[str]) -> set[str]:
    return {str(each) for folder in set(map(os.path.dirname, paths)) for each in Path(folder, "_").parents[:-1]}


def _has_only(data: Path, folder: str, hidden: set[str]) -> bool:
    found = (os.path.join(parent, name) for parent, _, names in os.walk(data / folder) for name in names)
    return all(os.path.relpath(each, data) in hidden or "__pycache__" in each for each in found)


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name != "__pycache__"]
    except OSError:
        return []


def _link(theirs: Path, ours: Path, names: list[str], stored: Path | None = None) -> None:
    with os.scandir(ours) as entries:
        present = {entry.name: entry for entry in entries}
    for name in names:
        if (entry := present.get(name)) and not (stored and _is_outdated(entry, theirs / name, stored / name)):
            continue
        # A link to the copies from inside one would make a circle.
        if not ours.is_relative_to(theirs / name):
            with contextlib.suppress(FileExistsError):
                if entry:
                    (ours / name).unlink(missing_ok=True)
                (ours / name).symlink_to(theirs / name)


def _is_outdated(ours: os.DirEntry[str], theirs: Path, stored: Path) -> bool:
    """A file here gives way if it only filled in, or if the source's has been written since a try wrote this one."""
    try:
        if not (ours.is_file(follow_symlinks=False) and theirs.is_file()):
            return False
        own = ours.stat().st_mtime_ns
        return theirs.stat().st_mtime_ns > own or (stored.exists() and stored.stat().st_mtime_ns == own)
    except OSError:
        return False


def _fill_in(stored: Path, ours: Path, names: list[str]) -> None:
    for name in names:
        if not os.path.exists(target := os.path.join(ours, name)):
            # It may be a link to something that a deploy has removed since.
            Path(target).unlink(missing_ok=True)
            (shutil.copytree if (stored / name).is_dir() else shutil.copy2)(stored / name, target)
