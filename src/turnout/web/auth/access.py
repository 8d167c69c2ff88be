"""Checking that a request's user may use a route."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from turnout.core.access.permissions import Permission
from turnout.operations.actor import Actor, UserRole
from turnout.web.auth.authentication import identify


def require(actor: Actor, role: UserRole) -> None:
    """For what belongs to no DAG."""
    if not actor.may(role):
        held = ", ".join(actor.roles) or "no role"
        raise HTTPException(403, f"This takes the role {role} or a higher one, and {actor.name} has {held}.")


def _at_least(role: UserRole) -> Any:
    async def check(actor: Annotated[Actor, Depends(identify)]) -> Actor:
        require(actor, role)
        return actor

    return Depends(check)


def _allowed(permission: Permission) -> Any:
    async def check(request: Request, actor: Annotated[Actor, Depends(identify)]) -> Actor:
        actor.require(permission, request.path_params.get("dag_id"))
        return actor

    return Depends(check)


async def _edits_some_dag(actor: Annotated[Actor, Depends(identify)]) -> Actor:
    if not actor.can_for_some_dag(Permission.EDIT):
        actor.require(Permission.EDIT, None)
    return actor


LOGIN = Depends(identify)
# Reading needs no check, since a route's database shows only the DAGs that its user may see.
AsViewer = Annotated[Actor, LOGIN]
# These need their permission on the DAG in the route's path. If that has none, they need it on every DAG.
AsUser = Annotated[Actor, _allowed(Permission.EDIT)]
AsRunCreator = Annotated[Actor, _allowed(Permission.CREATE_RUNS)]
AsRunDeleter = Annotated[Actor, _allowed(Permission.DELETE_RUNS)]
AsDagDeleter = Annotated[Actor, _allowed(Permission.DELETE)]
# For a route that finds its DAGs another way. Its operation must call `Actor.require` for each.
AsUserOfSomeDag = Annotated[Actor, Depends(_edits_some_dag)]
AsOp = Annotated[Actor, _at_least(UserRole.OP)]
AsAdmin = Annotated[Actor, _at_least(UserRole.ADMIN)]
