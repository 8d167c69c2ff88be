"""The requests of user code that may take long, and that are therefore handled off the loop."""

import threading
from concurrent.futures import Future
from contextlib import nullcontext

import msgspec

from turnout.core.errors import UserError
from turnout.core.sql import SqlFailure
from turnout.core.task_requests import ExplainRun, SlowRequest
from turnout.store.db.database import Database

# Many DAGs may be late at the same moment, and each explanation takes a connection to the database.
_explaining = threading.Semaphore(4)


def handle(db: Database, request: SlowRequest) -> object:
    # Few DAGs need either, and their modules are slow to import.
    if isinstance(request, ExplainRun):
        from turnout.operations.runs import explain

        return explain.for_alert(db, request)
    from turnout.operations.sessions import handlers

    return handlers.handle(db, request)


def handle_on_thread(request: SlowRequest) -> Future[object]:
    """Each request gets a thread, so no SQL waits for another DAG's. A process sends only one at a time."""
    future: Future[object] = Future()

    def work() -> None:
        try:
            with _explaining if isinstance(request, ExplainRun) else nullcontext(), Database() as db:
                # Encode it here, since a value that cannot be encoded would otherwise raise in the scheduler's loop.
                future.set_result(msgspec.Raw(msgspec.msgpack.encode(handle(db, request))))
        except UserError as error:
            future.set_exception(error)
        except Exception as error:
            # A request from DAG code must not crash the scheduler, nor be left without a response.
            if isinstance(request, ExplainRun):
                future.set_exception(UserError(f"{type(error).__name__}: {error}"))
            else:
                future.set_result(SqlFailure("ProgrammingError", f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="request", daemon=True).start()
    return future
