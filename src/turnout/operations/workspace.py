"""What one command works with: the database, and processes to import DAG files in. Each starts when first needed."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from turnout import dag_folder
from turnout.core.errors import Refusal
from turnout.core.questions import Question, SessionQuestion
from turnout.scheduler.base_process import Spawner, new_interpreter
from turnout.scheduler.hosts import Hosts
from turnout.scheduler.loop import Loop
from turnout.scheduler.reader import Reader, Reading

if TYPE_CHECKING:
    from turnout.store.database import Database


class Workspace:
    def __init__(self, spawn: Spawner = new_interpreter, *, inspect: bool = False) -> None:
        self.loop = Loop()
        self.hosts = Hosts(self.loop, self._answer, spawn)
        self.hosts.inspects = inspect

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hosts.close()
        self.loop.close()
        if "db" in vars(self):
            self.db.close()

    @cached_property
    def db(self) -> "Database":
        # SQLAlchemy is slow to import, and a DAG file can be loading meanwhile.
        from turnout.store.database import Database

        return Database()

    def read(self, paths: Iterable[Path]) -> list[Reading]:
        """Imports these files, and the DAG files in these folders. Nothing is stored."""
        reader = Reader(self.hosts)
        for path in paths:
            if not path.exists():
                raise Refusal(f"There is no file or folder {path}.")
            reader.add(dag_folder.find(path.absolute()), path.absolute())
        return sorted(self.drain(reader), key=lambda reading: reading.file.path)

    def drain(self, reader: Reader) -> Iterator[Reading]:
        with closing(reader):
            while True:
                yield from reader.advance()
                if not reader.is_busy:
                    return
                self.loop.flush()
                self.loop.wait()

    def _answer(self, question: Question) -> object:
        from turnout.operations import answering
        from turnout.operations.sessions.answering import answer_on_thread

        if isinstance(question, SessionQuestion):
            return answer_on_thread(question)
        return answering.answer(self.db, question)
