"""The addresses of pages. Every address that the server gives out must come from `to`, which adds the prefix."""

import re
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, Request

from turnout.analysis.why.explanation import Mention
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED
from turnout.store.asset_searches import id_of
from turnout.store.assets import URI
from turnout.web import base_url

DAG = "/dags/{dag_id}"
RUN = f"{DAG}/runs/{{run_id}}"
TASK = f"{RUN}/tasks/{{task_id}}"

_PARENT = re.compile(r"[/\\]\.\.([/\\#]|$)")


def to(path: str, **query: object) -> str:
    """Leaves out what is None or empty, and repeats the name for a list. `path` may have the prefix already."""
    if path.startswith("/") and not base_url.has_prefix(path):
        path = base_url.prefix() + path
    text = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True, safe=":")
    return f"{path}?{text}" if text else path


def dag(dag_id: str, tab: str = "", **query: object) -> str:
    return to(f"/dags/{_segment(dag_id)}{'/' * bool(tab)}{tab}", **query)


def run(of: RunRecord, tab: str = "", **query: object) -> str:
    return run_named(of.dag_id, of.run_id, tab, **query)


def run_named(dag_id: str, run_id: str, tab: str = "", **query: object) -> str:
    return dag(dag_id, f"runs/{_segment(run_id)}{'/' * bool(tab)}{tab}", **query)


def task(of: RunRecord, task_id: str, map_index: int = UNMAPPED, tab: str = "", **query: object) -> str:
    path = f"tasks/{_segment(task_id)}{'/' * bool(tab)}{tab}"
    return run(of, path, map_index=None if map_index == UNMAPPED else map_index, **query)


def question(of: RunRecord, task_id: str, map_index: int = UNMAPPED) -> str:
    return task(of, task_id, map_index, "required_actions")


def asset(key: str) -> str:
    """`key` is as in the store. An alias, or a name that no DAG declares, has only its place in the graph."""
    return to(f"/assets/{id_of(key.removeprefix(URI))}") if key.startswith(URI) else to("/assets", focus=key)


def backfill(backfill_id: object) -> str:
    return to(f"/backfills/{backfill_id}")


def mention(of: Mention) -> str:
    if of.dag_id is None or of.run_id is None:
        return dag(of.dag_id) if of.dag_id else asset(of.asset or "")
    if of.task is None:
        return run_named(of.dag_id, of.run_id)
    index = None if of.task.map_index == UNMAPPED else of.task.map_index
    return run_named(of.dag_id, of.run_id, f"tasks/{_segment(of.task.task_id)}", map_index=index)


def here(request: Request, **changes: object) -> str:
    query: dict[str, object] = {name: request.query_params.getlist(name) for name in request.query_params}
    return to(quote(request.scope["path"], safe="/:+~"), **query | changes)


def login(then: str | None) -> str:
    return to("/login", next=None if then == to("/") else then)


def within_site(address: str | None) -> str:
    """Returns the address if it is on this site, and the overview's if a browser could be led elsewhere."""
    address = address or "/"
    is_local = address.startswith("/") and address[1:2] not in ("/", "\\") and address.isprintable()
    return to(address if is_local and not _PARENT.search(unquote(address.partition("?")[0])) else "/")


def _segment(name: str) -> str:
    """A router decodes `%2F` before it looks for slashes, and a browser resolves `..`, so these are escaped twice."""
    name = name.replace("%", "%25").replace("/", "%2F")
    return quote(name if name.strip(".") else name.replace(".", "%2E"), safe=":+")


def name_in(request: Request, parameter: str) -> str | None:
    """Returns a name from the path, without the second escaping that `_segment` gave it."""
    segment = request.path_params.get(parameter)
    return None if segment is None else unquote(segment).replace("\0", "%00")


def _from_path(parameter: str) -> Any:
    async def name(request: Request) -> str | None:
        return name_in(request, parameter)

    return Depends(name)


DagId = Annotated[str, _from_path("dag_id")]
RunId = Annotated[str, _from_path("run_id")]
TaskId = Annotated[str, _from_path("task_id")]
