"""Answers to a session's questions. What the user's SQL got wrong goes back as an error of the database API."""

import threading
from concurrent.futures import Future

import msgspec

from turnout.core.errors import AlreadyExists, UserError
from turnout.core.sql import SqlFailure, SqlResult
from turnout.core.task_requests import RunSql, SessionRequest
from turnout.operations.sessions import commit, statements
from turnout.store.db.database import Database
from turnout.store.db.readers import OverLimit


def answer(db: Database, question: SessionRequest) -> SqlResult | SqlFailure:
    try:
        if isinstance(question, RunSql):
            return statements.run(db, question)
        commit.commit(db, question)
    except AlreadyExists as refusal:
        return SqlFailure("IntegrityError", str(refusal))
    except OverLimit as refusal:
        return SqlFailure("OperationalError", str(refusal))
    except UserError as refusal:
        if refusal.is_transient:
            raise
        return SqlFailure("ProgrammingError", str(refusal))
    return SqlResult()


def answer_on_thread(question: SessionRequest) -> Future[object]:
    """A thread for each, so that none waits for another DAG's. A process asks one at a time, which bounds them."""
    future: Future[object] = Future()

    def work() -> None:
        try:
            with Database() as db:
                # Encoded here, since a value that cannot be would raise in the scheduler's loop.
                future.set_result(msgspec.Raw(msgspec.msgpack.encode(answer(db, question))))
        except UserError as refusal:
            future.set_exception(refusal)
        except Exception as error:
            # What DAG code sends must not bring its scheduler down, nor be left without an answer.
            future.set_result(SqlFailure("ProgrammingError", f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="session", daemon=True).start()
    return future
