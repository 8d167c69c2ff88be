"""Answers to a session's questions. What the user's SQL got wrong goes back as an error of the database API."""

import threading
from concurrent.futures import Future

import msgspec

from turnout.core.errors import Refusal
from turnout.core.questions import RunSql, SessionQuestion
from turnout.core.sql import SqlFailure, SqlResult
from turnout.operations.names import Taken
from turnout.operations.sessions import committing, statements
from turnout.store.database import Database
from turnout.store.readers import OverLimit


def answer(db: Database, question: SessionQuestion) -> SqlResult | SqlFailure:
    try:
        if isinstance(question, RunSql):
            return statements.run(db, question)
        committing.commit(db, question)
    except Taken as refusal:
        return SqlFailure("IntegrityError", str(refusal))
    except OverLimit as refusal:
        return SqlFailure("OperationalError", str(refusal))
    except Refusal as refusal:
        if refusal.is_passing:
            raise
        return SqlFailure("ProgrammingError", str(refusal))
    return SqlResult()


def answer_on_thread(question: SessionQuestion) -> Future[object]:
    """A thread for each, so that none waits for another DAG's. A process asks one at a time, which bounds them."""
    future: Future[object] = Future()

    def work() -> None:
        try:
            with Database() as db:
                # Encoded here, since a value that cannot be would raise in the scheduler's loop.
                future.set_result(msgspec.Raw(msgspec.msgpack.encode(answer(db, question))))
        except Refusal as refusal:
            future.set_exception(refusal)
        except Exception as error:
            # What DAG code sends must not bring its scheduler down, nor be left without an answer.
            future.set_result(SqlFailure("ProgrammingError", f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="session", daemon=True).start()
    return future
