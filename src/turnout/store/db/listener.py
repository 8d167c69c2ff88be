"""Receives PostgreSQL's notifications, on a connection of its own."""

from collections.abc import Iterable

from psycopg import sql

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
            return {notice.channel for notice in self._db.driver.notifies(timeout=0)}

    def close(self) -> None:
        self._db.close()
