"""Handling a session's requests. A mistake in the user's SQL goes back as a DB-API error."""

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
    """Each request gets a thread, so none waits for another DAG's. A process sends one at a time, which bounds them."""
    future: Future[object] = Future()

    def work() -> None:
        try:
            with Database() as db:
                # Encode it here, since a value that cannot be encoded would otherwise raise in the scheduler's loop.
                future.set_result(msgspec.Raw(msgspec.msgpack.encode(handle(db, request))))
        except UserError as error:
            future.set_exception(error)
        except Exception as error:
            # A request from DAG code must not crash the scheduler, nor be left without a response.
            future.set_result(SqlFailure("ProgrammingError", f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="session", daemon=True).start()
    return future
