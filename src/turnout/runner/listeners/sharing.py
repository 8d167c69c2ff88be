"""Importing listeners into a DAG process, so that its tries need not. As for the file, only if no try could tell."""

import contextlib
import os
from collections.abc import Iterator
from typing import NoReturn

from turnout.core.errors import UserError
from turnout.core.records import Stamp
from turnout.runner.forking import children
from turnout.runner.forking.footprint import Footprint
from turnout.runner.libraries.preloaded import libraries
from turnout.runner.task import listeners


def share(sources: tuple[str, ...], root: str) -> tuple[Stamp, ...]:
    """Returns the files that the import has read. An import cannot be undone, so a child tries it first."""

    def try_out() -> None:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if not _load(sources, root)[1]:
            raise UserError("Each try must import them.")

    if not children.done_in_child(try_out):
        return ()
    stamps = _load(sources, root)[0]
    listeners.prepare(sources)
    return stamps


def _load(sources: tuple[str, ...], root: str) -> tuple[tuple[Stamp, ...], bool]:
    footprint, asked = Footprint(root), list[object]()

    def refuse(request: object) -> NoReturn:
        asked.append(request)
        raise UserError("A DAG process makes no requests between its forks.")

    @contextlib.contextmanager
    def watching() -> Iterator[None]:
        with footprint.watching(refuse), footprint.calls.watching():
            yield

    errors = [error for source in sources if (error := listeners.load(source, watching)[1])]
    stamps = footprint.files.stamps(None, footprint.calls.files_run())
    return stamps, not (errors or asked or libraries.conflict or footprint.why_run_again(stamps))
