"""Who makes a change, and through which interface. Every operation that changes something takes an `Actor` first."""

import time
from typing import NamedTuple

from turnout.control import create_run
from turnout.core.access.permissions import Grant, Permission
from turnout.core.access.permissions import UserRole as UserRole
from turnout.core.access.rights import Rights
from turnout.core.errors import Forbidden, NotFound
from turnout.store import users
from turnout.store.db.database import Database
from turnout.store.db.visibility import Visible

_ALL_RIGHTS = Rights(frozenset(Permission))
_BUILT_IN_RIGHTS = {None: Rights(), UserRole.VIEWER: Rights(frozenset([Permission.READ]))}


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
    # Set if roles of the team's own add to the built-in one.
    own_rights: Rights | None = None

    @classmethod
    def command_line(cls) -> "Actor":
        """Whoever can run a command can also open the database, so no role could restrict them."""
        return cls(create_run.user(), UserRole.ADMIN, COMMAND_LINE)

    def may(self, role: str) -> bool:
        """For what belongs to no DAG. Of that, every user has what a Viewer has."""
        return list(UserRole).index(self.role or UserRole.VIEWER) >= list(UserRole).index(UserRole(role))

    @property
    def rights(self) -> Rights:
        return self.own_rights or _BUILT_IN_RIGHTS.get(self.role, _ALL_RIGHTS)

    @property
    def visible(self) -> Visible | None:
        """None for a user who sees every DAG."""
        if (rights := self.rights).allow(Permission.READ, None):
            return None
        return Visible(
            frozenset(each for each, held in rights.by_dag.items() if Permission.READ in held), rights.sources
        )

    def can(self, permission: str, dag_id: str | None) -> bool:
        """Without a DAG, it must hold for all."""
        return self.rights.allow(Permission(permission), dag_id)

    def can_for_some_dag(self, permission: str) -> bool:
        return self.can(permission, None) or any(self.can(permission, each) for each in self.rights.by_dag)

    def require(self, permission: Permission, dag_id: str | None) -> None:
        """A DAG that the user may not see is said not to exist."""
        if not (lacking := self.rights.lacking(permission, dag_id)):
            return
        if dag_id and Permission.READ in lacking:
            raise NotFound(f"There is no DAG {dag_id!r}.")
        needed = " and ".join(str(Grant.of(each, dag_id)) for each in lacking)
        held = ", ".join(self.roles) or "no role"
        raise Forbidden(f"This takes the role User or a higher one, or one with {needed}. {self.name} has {held}.")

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
