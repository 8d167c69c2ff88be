"""What one command works with: the database, and processes to import DAG files in. Each starts when first needed."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from turnout import dag_folder
from turnout.core.errors import UserError
from turnout.core.task_requests import ApiRequest, SessionRequest
from turnout.parsing.parser import DagParser, ParseResult
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.fork_server import Spawner, new_interpreter
from turnout.processes.loop import Loop

if TYPE_CHECKING:
    from turnout.store.db.database import Database


class Workspace:
    def __init__(self, spawn: Spawner = new_interpreter, *, inspect: bool = False) -> None:
        self.loop = Loop()
        self.dag_processes = DagProcessPool(self.loop, self._answer, spawn)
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

    def read(self, paths: Iterable[Path]) -> list[ParseResult]:
        """Imports these files, and the DAG files in these folders. Nothing is stored."""
        reader = DagParser(self.dag_processes)
        for path in paths:
            if not path.exists():
                raise UserError(f"There is no file or folder {path}.")
            reader.add(dag_folder.find(path.absolute()), path.absolute())
        return sorted(self.drain(reader), key=lambda reading: reading.file.path)

    def drain(self, reader: DagParser) -> Iterator[ParseResult]:
        with closing(reader):
            while True:
                yield from reader.advance()
                if not reader.is_busy:
                    return
                self.loop.wait()

    def _answer(self, question: ApiRequest) -> object:
        from turnout.operations.sessions.handlers import handle_on_thread
        from turnout.task_api import handlers

        if isinstance(question, SessionRequest):
            return handle_on_thread(question)
        return handlers.answer(self.db, question)
