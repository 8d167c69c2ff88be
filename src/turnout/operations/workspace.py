"""What one command works with: the database, and processes to import DAG files in. Each starts when first needed."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from turnout import dag_folder, dag_sources, interpreters
from turnout.core.errors import UserError
from turnout.core.snapshots import Snapshot
from turnout.core.task_requests import SlowRequest
from turnout.parsing.parser import DagParser, ParseResult
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.fork_server import Spawner, new_interpreter
from turnout.processes.loop import Loop
from turnout.runner.ipc.protocol import Loaded

if TYPE_CHECKING:
    from turnout.store.db.database import Database
    from turnout.task_api.handlers import TaskApi


def handle_slow(request: SlowRequest) -> object:
    # It imports the database, as `db` does.
    from turnout.operations.slow_requests import handle_on_thread

    return handle_on_thread(request)


class Workspace:
    def __init__(self, spawn: Spawner = new_interpreter, *, inspect: bool = False) -> None:
        self.sources = dag_sources.configured()
        self.loop = Loop()
        self.dag_processes = DagProcessPool(
            self.loop, self.sources, lambda each: self.api.handle(each), self._make_copy, spawn
        )
        self.dag_processes.inspects = inspect

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dag_processes.close()
        self.loop.close()
        if "db" in vars(self):
            self.db.close()

    @cached_property
    def db(self) -> "Database":
        # SQLAlchemy is slow to import, and a DAG file can be loading meanwhile.
        from turnout.store.db.database import Database

        return Database()

    @cached_property
    def api(self) -> "TaskApi":
        from turnout.task_api import handlers

        return handlers.for_database(self.db, handle_slow)

    def _make_copy(self, digest: str) -> Snapshot:
        from turnout.store import snapshots

        return snapshots.make_copy(self.db, digest)

    def read(self, paths: Iterable[Path]) -> list[ParseResult]:
        """Imports these files, and the DAG files in these folders. Nothing is stored."""
        parser = DagParser(self.dag_processes)
        for path in paths:
            if not dag_folder.exists(path):
                raise UserError(f"There is no file or folder {path}.")
            parser.add(dag_folder.find(path.absolute()), path.absolute())
        return sorted(self.drain(parser), key=lambda result: result.file.path)

    def survey_plugins(self) -> Loaded:
        parser = DagParser(self.dag_processes)
        parser.add_plugins()
        [result] = self.drain(parser)
        return result.loaded

    def drain(self, parser: DagParser) -> Iterator[ParseResult]:
        with closing(parser):
            if parser.is_busy:
                interpreters.check(interpreters.default())
            while True:
                yield from parser.advance()
                if not parser.is_busy:
                    return
                self.loop.wait()
