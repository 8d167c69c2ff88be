"""The FastAPI application: its routes, error handlers and middleware."""

from importlib import metadata

from fastapi import APIRouter, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.routing import APIRoute

from turnout import settings
from turnout.web import api, api_v1, base_url, errors, pages
from turnout.web.api.common import JsonReply
from turnout.web.app_state import AppState
from turnout.web.auth import access, authentication, guards

_PRIVATE = (*api.PRIVATE, *api_v1.PRIVATE, *pages.PRIVATE)
_PUBLIC = (*api.PUBLIC, *api_v1.PUBLIC, *pages.PUBLIC)


def create(shared: AppState) -> FastAPI:
    routes = (route for router in (*_PRIVATE, *_PUBLIC) for route in router.routes)
    base_url.check_against(route.path for route in routes if isinstance(route, APIRoute))
    app = FastAPI(
        title="Turnout",
        version=metadata.version("turnout"),
        summary="The part of Airflow's REST API that scripts use, and routes for why, check and simulate.",
        default_response_class=JsonReply,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own viewers load scripts from other hosts, and its document would need no login.
        openapi_url=None,
        redirect_slashes=False,
        servers=[{"url": base_url.prefix()}] if base_url.prefix() else None,
    )
    app.state.shared, app.state.authenticator = shared, authentication.Authenticator(shared)
    private = APIRouter(dependencies=[access.LOGIN])
    private.add_api_route("/openapi.json", lambda: JsonReply(app.openapi()), include_in_schema=False)
    for router in _PRIVATE:
        private.include_router(router)
    for router in (private, *_PUBLIC):
        app.include_router(router)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.reply)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    most_bytes = settings.integer("turnout", "max_request_bytes")
    app.add_middleware(guards.Guards, metrics=shared.metrics, most_bytes=most_bytes, refusal=errors.for_program)
    if base_url.prefix():
        app.add_middleware(base_url.StripPrefix)
    return app
