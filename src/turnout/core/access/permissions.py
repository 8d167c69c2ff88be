"""The built-in roles, the permissions on DAGs, and how Airflow spells each as an action on a resource."""

from collections.abc import Collection
from typing import NamedTuple

from turnout.core.backports import StrEnum
from turnout.core.errors import UserError, did_you_mean


class UserRole(StrEnum):
    """Each role may do everything that the roles before it may."""

    VIEWER = "Viewer"
    USER = "User"
    OP = "Op"
    ADMIN = "Admin"

    @classmethod
    def highest_of(cls, names: Collection[str]) -> "UserRole | None":
        return next((each for each in reversed(cls) if each in names), None)


class Permission(StrEnum):
    """Those on runs count only together with EDIT, as in Airflow."""

    READ = "read"
    EDIT = "edit"
    DELETE = "delete"
    CREATE_RUNS = "create_runs"
    DELETE_RUNS = "delete_runs"


# These two stand for every DAG in a role, and for the DAG itself in its access_control.
DAGS, DAG_RUNS = "DAGs", "DAG Runs"
# What the other resources begin with.
DAG, DAG_RUN, TAG, SOURCE = "DAG:", "DAG Run:", "Tag:", "Source:"

_ON_DAGS = {"can_read": Permission.READ, "can_edit": Permission.EDIT, "can_delete": Permission.DELETE}
_ON_RUNS = {"can_create": Permission.CREATE_RUNS, "can_delete": Permission.DELETE_RUNS}
# Whoever may see a DAG sees its runs, so these add nothing.
_IMPLIED_ON_RUNS = ("can_read", "menu_access")
_ACTIONS = dict.fromkeys((DAGS, DAG, TAG, SOURCE), _ON_DAGS) | dict.fromkeys((DAG_RUNS, DAG_RUN), _ON_RUNS)


class Grant(NamedTuple):
    action: str
    resource: str

    @classmethod
    def of(cls, permission: Permission, dag_id: str | None) -> "Grant":
        """The one that gives this permission on the DAG or, without one, on all."""
        kinds = (DAG, DAG_RUN) if dag_id else (DAGS, DAG_RUNS)
        grants = (cls(action, kind + (dag_id or "")) for kind in kinds for action in _ACTIONS[kind])
        return next(each for each in grants if each.permission is permission)

    def __str__(self) -> str:
        return f"{self.action} on {self.resource}"

    @property
    def target(self) -> tuple[str, str]:
        """The kind of resource, and the id, pattern, tag or source that follows it."""
        kind, colon, name = self.resource.partition(":")
        return kind + colon, name

    @property
    def permission(self) -> Permission | None:
        """None if it gives nothing here."""
        return _ACTIONS.get(self.target[0], {}).get(self.action)

    def check(self) -> None:
        """Raises unless it is an action on DAGs or their runs."""
        kind, name = self.target
        if kind not in _ACTIONS or (kind.endswith(":") and not name):
            raise UserError(
                f"There is no resource {self.resource!r}. Give {DAGS!r}, {DAG}ID, {TAG}NAME, {SOURCE}NAME, "
                f"{DAG_RUNS!r} or '{DAG_RUN}ID'."
            )
        known = [*_ACTIONS[kind], *(_IMPLIED_ON_RUNS if _ACTIONS[kind] is _ON_RUNS else ())]
        if self.action not in known:
            hint = did_you_mean(self.action, known)
            raise UserError(f"{self.resource!r} has no action {self.action!r}, but only {', '.join(known)}.{hint}")
