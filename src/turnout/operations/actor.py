"""Who makes a change, and through which interface. Every operation that changes something takes an `Actor` first."""

import time
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from turnout.control import create_run
from turnout.store import users
from turnout.store.db.database import Database


class UserRole(StrEnum):
    """Each role may do everything that the roles before it may."""

    VIEWER = "Viewer"
    USER = "User"
    OP = "Op"
    ADMIN = "Admin"

    @classmethod
    def highest_of(cls, names: Collection[str]) -> "UserRole | None":
        return next((each for each in reversed(cls) if each in names), None)


class Source(NamedTuple):
    """An interface, with the ways in which operations treat it differently from the others."""

    name: str
    is_audited: bool = False
    # An interface that shows confs with their secrets masked may be sent the mask back in place of a secret.
    refuses_masked_conf: bool = False


COMMAND_LINE = Source("command line", is_audited=True)
SESSION = Source("database session in DAG code")
WEB = Source("web server", is_audited=True, refuses_masked_conf=True)


class Actor(NamedTuple):
    name: str | None
    # The highest of the built-in roles, which hold for every DAG.
    role: UserRole | None
    source: Source
    # The names of all of the user's roles.
    roles: tuple[str, ...] = ()

    @classmethod
    def command_line(cls) -> "Actor":
        """Whoever can run a command can also open the database, so no role could restrict them."""
        return cls(create_run.user(), UserRole.ADMIN, COMMAND_LINE)

    def may(self, role: str) -> bool:
        return self.role is not None and list(UserRole).index(self.role) >= list(UserRole).index(UserRole(role))

    def audit(
        self,
        db: Database,
        what: str,
        dag_id: str | None = None,
        run_id: str | None = None,
        *,
        details: str = "",
        encrypts: bool = False,
    ) -> None:
        """Adds a line to the audit log, if the source is audited. `what` follows the user's name there.

        `details` must hold no secret. Those that quote a value which is stored encrypted are encrypted too.
        """
        if self.source.is_audited:
            users.add_action(
                db, time.time(), self.name or "", what, dag_id, run_id, self.source.name, details, encrypts
            )
