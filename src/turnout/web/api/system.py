"""Tokens, health, the version and metrics. These routes are public, except that metrics checks a login itself."""

from collections import Counter
from datetime import UTC, datetime
from importlib import metadata
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from pydantic import BaseModel

from turnout.control import owners
from turnout.core.errors import UserError
from turnout.operations.consumers import health as consumers
from turnout.operations.dags import health
from turnout.store.db.database import Database
from turnout.web import metrics
from turnout.web.api.common import Body, Problem, router_for
from turnout.web.app_state import Shared
from turnout.web.auth import authentication

router = router_for("The server", prefix="")

_STATUS = {True: "healthy", False: "unhealthy"}


class Login(Body):
    username: str
    password: str


class Token(BaseModel):
    access_token: str


class Version(BaseModel):
    version: str
    git_version: None = None


@router.post("/auth/token", status_code=201, responses={429: {"model": Problem}})
async def create_token(request: Request, body: Login) -> Token:
    user = await authentication.authenticator(request).check_password(request, body.username, body.password)
    return Token(access_token=authentication.authenticator(request).tokens.issue(user))


@router.get("/api/v2/monitor/health")
async def get_health(shared: Shared) -> dict[str, dict[str, str | None]]:
    """It is 200 even if something is unhealthy. The scheduler does the work of all three services."""

    def read(db: Database) -> tuple[Counter[str], list[str], bool]:
        ailing = [each.name for each in consumers.of_all(db) if each.problem]
        return Counter(each.kind for each in health.find_problems(db)), ailing, owners.is_scheduler_healthy()

    try:
        has_database, (problems, ailing, is_scheduling) = True, await shared.read(read)
    except UserError:
        has_database, problems, ailing, is_scheduling = False, Counter(), [], False
    heartbeat = datetime.now(UTC).isoformat() if is_scheduling else None
    services: dict[str, dict[str, str | None]] = {
        name: {"status": _STATUS[is_scheduling], f"latest_{name}_heartbeat": heartbeat}
        for name in ("scheduler", "triggerer", "dag_processor")
    }
    # This route needs no login, so it names no DAG. The metric dag_problems does.
    kinds = ", ".join(f"{kind}: {count}" for kind, count in sorted(problems.items()))
    services["dags"] = {"status": _STATUS[has_database and not problems], "problems": kinds or None}
    services["consumers"] = {"status": _STATUS[has_database and not ailing], "problems": ", ".join(ailing) or None}
    return {"metadatabase": {"status": _STATUS[has_database]}, **services}


@router.get("/api/v2/version")
async def get_version() -> Version:
    return Version(version=metadata.version("turnout"))


@router.get("/metrics", response_class=Response, responses={429: {"model": Problem}})
async def get_metrics(
    request: Request,
    shared: Shared,
    bearer: authentication.Bearer,
    basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
) -> Response:
    """For Prometheus, which cannot renew a token, and so may give a username and a password."""
    if not (basic and await authentication.authenticator(request).check_basic(request)):
        await authentication.identify(request, bearer, shared)
    return Response(await shared.read(shared.metrics.scrape, request.state.actor), media_type=metrics.CONTENT_TYPE)
