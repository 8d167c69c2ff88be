"""SQLAlchemy dialects for SQLite and PostgreSQL that use the driver in driver.py."""

from typing import Any

from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from turnout.core.sql import TABLES
from turnout.sdk.orm import driver


class _OverSocket:
    driver = "turnout"

    def __init__(self, **options: Any) -> None:
        # Given a driver here, SQLite's dialect would ask it for its version.
        super().__init__(**options | {"dbapi": None, "paramstyle": driver.paramstyle})
        self.dbapi = driver
        # A write is carried out only at the commit, so it cannot return rows or ids.
        self.insert_returning = self.update_returning = self.delete_returning = False
        self.use_insertmanyvalues = self.postfetch_lastrowid = False
        # The same, by the names of SQLAlchemy 1.4.
        vars(self).update(implicit_returning=False, full_returning=False)

    def initialize(self, connection: Any) -> None:
        """Does nothing. SQLAlchemy would query the server's settings, with statements that a session cannot run."""

    def has_table(self, connection: Any, table_name: str, *_: Any, **__: Any) -> bool:
        """The database's own catalogue does not list the views that a session sees as tables."""
        return table_name in self.get_table_names(connection)

    def get_table_names(self, *_: Any, **__: Any) -> list[str]:
        return list(TABLES)

    def do_savepoint(self, connection: Any, name: str) -> None:
        own = connection.connection.dbapi_connection
        own.savepoints[name] = len(own.writes.pending)

    def do_rollback_to_savepoint(self, connection: Any, name: str) -> None:
        own = connection.connection.dbapi_connection
        del own.writes.pending[own.savepoints[name] :]

    def do_release_savepoint(self, connection: Any, name: str) -> None:
        del connection.connection.dbapi_connection.savepoints[name]


class _WithoutLocks(PGCompiler):
    def for_update_clause(self, *_: Any, **__: Any) -> str:
        """Leaves out FOR UPDATE, since a view cannot be locked. SQLAlchemy does the same for SQLite."""
        return ""


class Sqlite(_OverSocket, SQLiteDialect):  # type: ignore[misc]
    supports_statement_cache = True


class Postgresql(_OverSocket, PGDialect):  # type: ignore[misc]
    supports_statement_cache = True
    supports_native_decimal = True
    statement_compiler = _WithoutLocks
    # initialize() would have read this from the server.
    _backslash_escapes = False
