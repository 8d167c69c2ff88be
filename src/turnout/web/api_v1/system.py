"""Health and the version, which need no login."""

from fastapi import APIRouter

from turnout.web.api import system as v2
from turnout.web.api_v1.common import Json, router_for
from turnout.web.app_state import Shared

router = router_for()
# A load balancer may add a query of its own to this address.
outside_router = APIRouter(include_in_schema=False)

# Scripts choose their routes and fields by this number.
_AIRFLOW_VERSION = "2.11.2"


@router.get("/health")
@outside_router.api_route("/health", methods=["GET", "HEAD"])
async def get_health(shared: Shared) -> Json:
    """It leaves out our own parts, or a probe that wants all healthy would restart the server for one bad file."""
    return {name: part for name, part in (await v2.get_health(shared)).items() if name not in ("dags", "consumers")}


@router.get("/version")
async def get_version() -> Json:
    return {"version": _AIRFLOW_VERSION, "git_version": f"turnout {(await v2.get_version()).version}"}
