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


def handle(db: Database, request: SessionRequest) -> SqlResult | SqlFailure:
    try:
        if isinstance(request, RunSql):
            return statements.run(db, request)
        commit.commit(db, request)
    except AlreadyExists as error:
        return SqlFailure("IntegrityError", str(error))
    except OverLimit as error:
        return SqlFailure("OperationalError", str(error))
    except UserError as error:
        if error.is_transient:
            raise
        return SqlFailure("ProgrammingError", str(error))
    return SqlResult()


def handle_on_thread(request: SessionRequest) -> Future[object]:
    """A thread for each, so that none waits for another DAG's. A process asks one at a time, which bounds them."""
    future: Future[object] = Future()

    def work() -> None:
        try:
            with Database() as db:
                # Encoded here, since a value that cannot be would raise in the scheduler's loop.
                future.set_result(msgspec.Raw(msgspec.msgpack.encode(handle(db, request))))
        except UserError as error:
            future.set_exception(error)
        except Exception as error:
            # What DAG code sends must not bring its scheduler down, nor be left without an answer.
            future.set_result(SqlFailure("ProgrammingError", f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="session", daemon=True).start()
    return future
