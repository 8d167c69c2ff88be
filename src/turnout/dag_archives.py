"""Zip files of DAGs. As in Airflow, a file at the top of one has a path such as dags/team.zip/orders.py."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from turnout.core.errors import UserError

if TYPE_CHECKING:
    from zipfile import ZipFile

SUFFIX = ".zip"
MOST_UNPACKED_BYTES = 256 * 2**20


def archive_of(path: str | Path) -> Path | None:
    """The zip file that the path leads into, if any."""
    if f"{SUFFIX}/" not in str(path).lower():
        return None
    return next((each for each in Path(path).parents if is_archive(each) and each.is_file()), None)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def python_files(archive: Path) -> list[Path]:
    """Those at the top. A zip file with none holds data, and may have any size."""
    with _opened(archive) as opened:
        names = {name for name in opened.namelist() if name.endswith(".py") and "/" not in name and name[0] != "."}
        if names:
            _require_small(archive, opened)
    return [archive / name for name in sorted(names)]


def read(archive: Path, path: Path) -> bytes:
    with _opened(archive) as opened:
        _require_small(archive, opened)
        if (name := os.path.relpath(path, archive)) not in opened.namelist():
            raise UserError(f"{archive} has no file {name}.")
        return opened.read(name)


def _require_small(archive: Path, opened: "ZipFile") -> None:
    if (size := sum(each.file_size for each in opened.infolist())) > MOST_UNPACKED_BYTES:
        raise UserError(
            f"{archive} unpacks to {size // 2**20:,} MiB, and the limit is {MOST_UNPACKED_BYTES // 2**20} MiB. "
            "Install its libraries in the source's environment, and keep its data elsewhere."
        )


@contextlib.contextmanager
def _opened(archive: Path) -> Iterator["ZipFile"]:
    import zipfile

    try:
        with zipfile.ZipFile(archive) as opened:
            yield opened
    except UserError:
        raise
    # Each method of compression has errors of its own.
    except Exception as error:
        raise UserError(
            f"{archive} cannot be read as a zip file: {error}. It may be damaged, or not yet copied in full. "
            "If it holds no DAGs, name it in .airflowignore."
        ) from None
