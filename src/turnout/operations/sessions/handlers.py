"""Handling a session's requests. A mistake in the user's SQL goes back as a DB-API error."""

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
