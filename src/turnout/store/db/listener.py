"""Receives PostgreSQL's notifications, on a connection of its own."""

from collections.abc import Iterable

from psycopg import pq, sql

from turnout.store.db.database import Database


class Listener:
    def __init__(self, names: Iterable[str]) -> None:
        self._db = Database()
        with self._db.explained():
            for name in names:
                self._db.driver.execute(sql.SQL("LISTEN {}").format(sql.Identifier(name)))
            self.descriptor: int = self._db.driver.fileno()

    def called(self) -> set[str]:
        """The names that have been notified since the last call."""
        with self._db.explained():
            connection = self._db.driver.pgconn
            connection.consume_input()
            while not connection.is_busy() and connection.get_result():
                pass
            return {notice.relname.decode() for notice in iter(connection.notifies, None)}

    def keep_alive(self) -> None:
        """Poolers and proxies end a connection that never speaks. This does not wait: `called` reads the answer."""
        with self._db.explained():
            if (connection := self._db.driver.pgconn).transaction_status != pq.TransactionStatus.ACTIVE:
                connection.send_query(b"SELECT 1")

    def close(self) -> None:
        self._db.close()
