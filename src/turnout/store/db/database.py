"""The connection to the database, and its transactions."""

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self, TypeVar, cast

import sqlalchemy
from sqlalchemy import Connection, Executable, Table
from sqlalchemy.exc import DBAPIError

from turnout.core import events, reasons
from turnout.core.errors import UserError
from turnout.store import tables
from turnout.store.db import address
from turnout.store.db.backends import PostgresBackend, SqliteBackend
from turnout.store.db.prepared import Prepared
from turnout.store.db.visibility import Visible, restricted

# PostgreSQL's code for a write to a standby, which the primary may have become.
_READ_ONLY = "25006"
_MOST_REMEMBERED = 256

T = TypeVar("T")


class DatabaseUnavailable(UserError):
    """The database is locked, full, damaged or out of reach. Nothing was changed."""

    is_transient = True


class Rejected(DatabaseUnavailable):
    """The database will never take this value."""

    is_transient = False

    @property
    def outcome(self) -> events.Failed:
        """For the try that gave the value."""
        return events.Failed(reasons.Raised("Rejected", str(self)))


class LeaseLost(Exception):
    """Another process may have taken our runs, or a commit may have failed. All must be read anew from the database."""


class Database:
    """One connection, for one thread. A statement outside `transaction()` stands alone.

    A connection that has broken is made again at the next use.
    """

    def __init__(self, postgres_url: str | None = None) -> None:
        url = postgres_url or address.postgres_url()
        self._backend = PostgresBackend(url) if url else SqliteBackend()
        self.name = self._backend.name
        # Whether other machines may be using it.
        self.is_shared = url is not None
        # Called first in each transaction of a lease's holder. It raises LeaseLost.
        self.fence: Callable[[], object] | None = None
        dbapi = self._backend.engine.dialect.loaded_dbapi
        self._rejections = (dbapi.DataError, dbapi.IntegrityError, OverflowError)
        self._errors = (DBAPIError, dbapi.Error, OverflowError)
        self._connection: Connection | None = None
        self._prepared: dict[Executable, Prepared] = {}
        self._remembered: dict[Hashable, Any] | None = None
        # The DAGs that queries show. None is all of them.
        self.visible: Visible | None = None
        self.driver: Any = None
        self.in_transaction = False
        with self.explained():
            if self.revision() != tables.REVISION:
                with self._backend.setting_up(self.connection), self.transaction():
                    self._migrate_from(self.revision())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.invalidate()
            connection.close()

    @property
    def connection(self) -> Connection:
        return self._connect()

    def _connect(self) -> Connection:
        if not self._connection:
            if self.in_transaction:
                raise DatabaseUnavailable(f"The connection to {self.name} broke in the middle of a change.")
            self._connection = self._backend.engine.connect()
            self.driver = self._connection.connection.driver_connection
            try:
                self._backend.configure(self._connection)
            except BaseException:
                self.close()
                raise
            self._cursor = self.driver.cursor()
            if not self.is_shared:
                # A reference to `self` would keep a database that is dropped from closing.
                own = weakref.proxy(self)
                self.driver.create_function("shows_dag", 1, lambda dag_id: own.shows(dag_id))
                self.driver.create_function("shows_source", 1, lambda name: own.shows_source(name))
        return self._connection

    def drop_if_stale(self) -> None:
        """For a connection that has been idle. The server may have restarted, or may no longer be the primary."""
        if self.is_shared and self._connection:
            with suppress(DatabaseUnavailable):
                if self.execute(sqlalchemy.text("SHOW transaction_read_only")).scalar() == "on":
                    self.close()

    def execute(self, statement: Executable, parameters: Any = None) -> "sqlalchemy.CursorResult[*tuple[Any, ...]]":
        try:
            options = None if self.visible is None else {"rewrite": self._restricted}
            return self.connection.execute(statement, parameters, execution_options=options)
        except self._errors as error:
            raise self._trouble(error) from error

    def prepare(self, statement: Executable, columns: Iterable[str] | None = None) -> Prepared:
        return Prepared(statement, self._backend.engine.dialect, columns)

    def execute_prepared(self, statement: Prepared, rows: Iterable[Mapping[str, Any]]) -> None:
        """Call it in a transaction."""
        self._cursor.executemany(statement.sql, [statement.bind(row) for row in rows])

    def insert_many(self, table: Table, columns: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> None:
        """Call it in a transaction. The rows are never all in memory, so making them must not use this database."""
        statement = self.prepare(table.insert().inline(), columns)
        if not self.is_shared:
            self._cursor.executemany(statement.sql, map(statement.bind, rows))
            return
        names = ", ".join(f'"{name}"' for name in statement.names)
        with self._cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(statement.bind(row))

    def write(self, constant: Executable, row: Mapping[str, Any]) -> None:
        """Like `execute`, but cheaper, for a statement that is built once and always gets the same parameters."""
        if constant not in self._prepared:
            self._prepared[constant] = self.prepare(constant, row)
        with self.explained():
            self._connect()
            statement = self._prepared[constant]
            self._cursor.execute(*self._restricted(statement.sql, statement.bind(row)))

    def fetch(self, constant: Executable, row: Mapping[str, Any]) -> list[Any]:
        """Like `write`, and returns the rows."""
        self.write(constant, row)
        return list(map(self._prepared[constant].decode, self._cursor.fetchall()))

    @contextmanager
    def showing(self, visible: Visible | None) -> Iterator[None]:
        """Inside, queries find nothing of other DAGs than these. A transaction still finds all."""
        before, self.visible = self.visible, visible
        try:
            yield
        finally:
            self.visible = before

    def showing_all(self) -> AbstractContextManager[None]:
        """For what must count hidden DAGs too, such as a pool's free slots. The caller must tell nothing of them."""
        return self.showing(None)

    def shows(self, dag_id: str) -> bool:
        return self.visible is None or dag_id in self.visible.dag_ids

    def shows_source(self, name: str) -> bool:
        return self.visible is None or name in self.visible.sources

    def _restricted(self, sql: str, parameters: Sequence[Any]) -> tuple[str, Sequence[Any]]:
        return restricted(sql, parameters, self.visible, self.is_shared) if self.visible else (sql, parameters)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """For one request. It must be short, since an id may come to mean another row after `db clean`."""
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def remembered(self, read: Callable[[Self, int], T], row_id: int) -> T:
        """Reads a row that never changes. Inside `remembering()`, it is read once."""
        if (known := self._remembered) is None:
            return read(self, row_id)
        if (read, row_id) not in known:
            if len(known) >= _MOST_REMEMBERED:
                del known[next(iter(known))]
            known[read, row_id] = read(self, row_id)
        return cast(T, known[read, row_id])

    @contextmanager
    def transaction(self, *, exclusive: bool = True) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside still holds at the commit.

        Inside another transaction, it is part of that one. It sees hidden DAGs, since a change that overlooked them
        would damage them. So an operation asks its actor first.
        """
        if self.in_transaction:
            yield
            return
        with self.explained():
            connection, visible, self.visible = self.connection, self.visible, None
            try:
                self._cursor.execute(self._backend.begin if exclusive else "BEGIN")
                self.in_transaction = True
                if self.fence:
                    self.fence()
                yield
                self._commit()
            except BaseException:
                if self._connection is connection and not self._is_broken():
                    self.driver.rollback()
                raise
            finally:
                self.in_transaction, self.visible = False, visible

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Inside a transaction. If the block raises Rejected, only its own writes are undone."""
        try:
            with self.explained():
                self._cursor.execute("SAVEPOINT attempt")
                yield
        except Rejected:
            self._cursor.execute("ROLLBACK TO attempt")
            raise

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the driver's errors into ours, for code that uses the connection or the driver directly."""
        try:
            yield
        except self._errors as error:
            raise self._trouble(error) from error

    def revision(self) -> str | None:
        if not self.connection.dialect.has_table(self.connection, tables.VERSION_TABLE):
            return None
        return str(self.connection.scalar(sqlalchemy.select(_version_table().c.version_num)))

    def _commit(self) -> None:
        try:
            self._cursor.execute("COMMIT")
        except self._errors as error:
            if self.fence:
                raise LeaseLost(f"A commit to {self.name} has failed: {_words(error)}.") from error
            raise

    def _migrate_from(self, revision: str | None) -> None:
        if revision is None:
            if address.may_be_meant_for_airflow() and self.connection.dialect.has_table(self.connection, "dag_run"):
                raise UserError(
                    f"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN names Airflow's database, {self.name}, which does not have "
                    "what `turnout migrate import` brought. Unset it. To use that database on purpose, name it in "
                    "Turnout's airflow.cfg."
                )
            # The migrations would give the same, as a test shows, but loading Alembic takes longer than a small run.
            tables.metadata.create_all(self.connection, checkfirst=False)
            _version_table().create(self.connection)
            self.execute(_version_table().insert(), {"version_num": tables.REVISION})
        elif revision > tables.REVISION:
            raise UserError(
                f"{self.name} was written by a newer Turnout: its format is {revision}, and this one reads up to "
                f"{tables.REVISION}. Upgrade Turnout."
            )
        elif revision < tables.REVISION:
            from turnout.store import migrations

            migrations.upgrade(self.connection)

    def _is_broken(self) -> bool:
        return self.is_shared and self._connection is not None and self.driver.closed

    def _trouble(self, error: Exception) -> DatabaseUnavailable | LeaseLost:
        cause = getattr(error, "orig", error)
        # PostgreSQL's class 54 is a value beyond one of its limits, such as a key too long to index.
        if isinstance(cause, self._rejections) or (getattr(cause, "sqlstate", None) or "").startswith("54"):
            return Rejected(f"The database {self.name} rejects a value: {_words(error)}.")
        message = f"The database {self.name} cannot be used: {_words(error)}."
        if self._is_broken() or getattr(cause, "sqlstate", None) == _READ_ONLY:
            self.close()
            if self.fence:
                return LeaseLost(message)
        return DatabaseUnavailable(message)


def _words(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _version_table() -> Table:
    """As Alembic would make it."""
    column = sqlalchemy.Column("version_num", sqlalchemy.String(32), primary_key=True)
    return Table(tables.VERSION_TABLE, sqlalchemy.MetaData(), column)
