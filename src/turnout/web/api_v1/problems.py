"""Errors in the form that Airflow 2 gave them."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response

from turnout.web.api.common import JsonReply

# Scripts tell errors apart by the end of their `type`.
_TYPES = "https://airflow.apache.org/docs/apache-airflow/2.11.2/stable-rest-api-ref.html#section/Errors/"
_KINDS = {400: "BadRequest", 401: "Unauthenticated", 403: "PermissionDenied", 404: "NotFound", 409: "AlreadyExists"}


def reply(request: Request, status: int, detail: object, headers: Mapping[str, str] | None) -> Response:
    """Takes the status and the detail that /api/v2 would give."""
    if isinstance(detail, list):
        status, detail = 400, " ".join(f"{_place(each['loc'])}: {each['msg']}." for each in detail)
    elif isinstance(detail, dict):
        # Scripts look for these words when a trigger fails.
        detail = f"The run already exists: {detail['message']}"
    elif status in (404, 405) and detail == HTTPStatus(status).phrase:
        route = f"{request.method} {request.scope['path']}"
        detail = f"Turnout does not have the route {route}. docs/api-v1.md lists those that it has."
    kind = _TYPES + _KINDS[status] if status in _KINDS else "about:blank"
    body = {"detail": detail, "status": status, "title": HTTPStatus(status).phrase, "type": kind}
    return JsonReply(body, status, headers, "application/problem+json")


def _place(parts: tuple[object, ...]) -> str:
    return ".".join(part for part in parts[1:] if isinstance(part, str)) or f"The {parts[0]}"
