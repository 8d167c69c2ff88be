"""The logs, XComs and extra links of tasks."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any, BinaryIO, NamedTuple

from fastapi import Header, HTTPException, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from turnout import settings
from turnout.analysis.wording import brief
from turnout.core.errors import NotFound, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.reasons import Decided
from turnout.core.records import RunRecord, date_of
from turnout.core.states import UNMAPPED
from turnout.core.topology import Topology
from turnout.operations.dags import stored
from turnout.operations.dependencies import task_links
from turnout.operations.logs import log_reader, task_logs
from turnout.operations.logs.log_reader import ParsedLine
from turnout.store import page_queries, searches, versions
from turnout.store.db.database import Database
from turnout.store.searches import Condition, FoundXCom, Search
from turnout.web import values
from turnout.web.api import filters
from turnout.web.api.common import EVERY, TASK, Index, NumberInPath, Paging, router_for
from turnout.web.app_state import Db

router = router_for("Logs and XComs")

_JSON, _JSON_LINES = "application/json", "application/x-ndjson"


class LogLine(BaseModel):
    event: str
    timestamp: datetime | None = None
    level: str | None = None
    logger: str | None = None


class Log(BaseModel):
    content: list[LogLine]
    continuation_token: str | None


class LogPart(NamedTuple):
    batches: Iterable[list[ParsedLine]]
    # Where the next part begins. It is None if there is no log, and the one line says why.
    size: int | None
    is_whole: bool


class XCom(BaseModel):
    key: str
    timestamp: datetime | None
    map_index: int
    task_id: str
    task_display_name: str
    dag_id: str
    dag_display_name: str
    run_id: str
    logical_date: datetime | None
    run_after: datetime | None


class XComWithValue(XCom):
    value: Any


class XComs(BaseModel):
    xcom_entries: list[XCom]
    total_entries: int


class ExtraLinks(BaseModel):
    extra_links: dict[str, str | None]
    total_entries: int


@filters.adding(patterns=["xcom_key", "dag_display_name", "run_id", "task_id"], dates=["logical_date", "run_after"])
class XComFilters(Paging, filters.Bounded):
    xcom_key: str | None = None
    map_index: Index | None = None
    map_index_filter: Index | None = None


@router.get(f"{TASK}/logs/{{try_number}}", response_model=Log)
def get_log(
    db: Db,
    dag_id: str,
    run_id: str,
    task_id: str,
    try_number: NumberInPath,
    map_index: Index = UNMAPPED,
    token: Annotated[str, Query(pattern="^[0-9]{0,15}$")] = "",
    accept: Annotated[str, Header()] = "*/*",
) -> StreamingResponse:
    """All of the log from `token` on, as a stream. While the try goes on, the reply has the token for what follows."""
    if not any(kind in accept for kind in (_JSON, _JSON_LINES, "*/*")):
        raise HTTPException(406, f"Logs are given as {_JSON} or {_JSON_LINES}.")
    run = stored.run(db, dag_id, run_id)
    batches, size, is_whole = read_log(run, stored.task(db, run, task_id, map_index), try_number, int(token or 0))
    next_token = None if is_whole or size is None else str(size)
    if _JSON_LINES in accept and _JSON not in accept:
        lines = ("".join(f"{json.dumps(_entry(line))}\n" for line in batch) for batch in batches)
        headers = {"Airflow-Continuation-Token": next_token} if next_token else None
        return StreamingResponse(lines, headers=headers, media_type=_JSON_LINES)
    return StreamingResponse(_as_json(batches, next_token), media_type=_JSON)


@router.get(f"{TASK}/xcomEntries")
def list_xcoms(db: Db, dag_id: str, run_id: str, task_id: str, wanted: Annotated[XComFilters, Query()]) -> XComs:
    """Without their values. `~` stands for every DAG, every run or every task."""
    if EVERY not in (dag_id, run_id):
        run = stored.run(db, dag_id, run_id)
        if task_id != EVERY:
            stored.instances(db, run, task_id)
    elif dag_id != EVERY:
        stored.version(db, dag_id)
    indexes = [each for each in (wanted.map_index, wanted.map_index_filter) if each is not None]
    conditions = [
        *wanted.bounds(),
        *filters.among(dag_id=filters.named(dag_id), run_id=filters.named(run_id), task_id=filters.named(task_id)),
        *filters.among(key=None if wanted.xcom_key is None else [wanted.xcom_key]),
        *(Condition("map_index", "in", [index]) for index in indexes),
        *filters.patterns(wanted, xcom_key="key", dag_display_name="dag_id", run_id="run_id", task_id="task_id"),
    ]
    search = Search(conditions, wanted.order(searches.XCOM_FIELDS), wanted.size, wanted.offset)
    found, total = searches.find_xcoms(db, search)
    return XComs(xcom_entries=list(map(_xcom, found)), total_entries=total)


@router.get(f"{TASK}/xcomEntries/{{xcom_key:path}}")
def get_xcom(
    db: Db,
    dag_id: str,
    run_id: str,
    task_id: str,
    xcom_key: str,
    map_index: Index = UNMAPPED,
    stringify: bool = False,
    deserialize: bool = False,
) -> XComWithValue:
    """The value is the nearest plain JSON. No object of a user's class is ever built."""
    if deserialize and settings.xcom_backend():
        raise UserError("The server runs no XCom backend. Leave out `deserialize`, to get what the database holds.")
    run = stored.run(db, dag_id, run_id)
    task, at = stored.task(db, run, task_id, map_index), None
    if found := page_queries.xcom_entries(db, run.id, task_id, map_index, xcom_key):
        value, at = values.shown(found[0].value, xcom_key), found[0].at
    elif xcom_key == searches.DECISION_KEY and isinstance(task.reason, Decided):
        value, at = _decision(db, run, task_id, task.reason), task.ended_at
    if at is None:
        raise NotFound(f"{task.key} has no XCom {xcom_key!r} in {run_id}.")
    entry = _xcom(FoundXCom(run, task.key, xcom_key, at))
    return XComWithValue(**dict(entry), value=str(value) if stringify else value)


@router.get(f"{TASK}/links")
def get_extra_links(db: Db, dag_id: str, run_id: str, task_id: str, map_index: Index = UNMAPPED) -> ExtraLinks:
    """As the task's last try left them. An address that is missing, or neither http(s) nor relative, is null."""
    run = stored.run(db, dag_id, run_id)
    found = task_links.extra_links(db, run, stored.task(db, run, task_id, map_index).key)
    return ExtraLinks(extra_links=found, total_entries=len(found))


def read_log(run: RunRecord, task: TaskInstanceRecord, try_number: int, start: int) -> LogPart:
    if not task.launch and try_number in (0, task.try_number):
        why = brief(task.reason) if task.reason else "it has not started"
        return LogPart([[ParsedLine(0, f"{task.key} has no log, because {why}.")]], None, task.state.finished)
    if not 1 <= try_number <= task.try_number:
        raise NotFound(f"{task.key} has no try {try_number} in {run.run_id}.")
    log = task_logs.open_log(run, task.key, try_number)
    size = log_reader.size_of(log)
    batches = log_reader.prefetched(_read(log, min(start, size), size))
    return LogPart(batches, size, try_number < task.try_number or task.state.finished)


def _decision(db: Database, run: RunRecord, task_id: str, decided: Decided) -> dict[str, list[str]]:
    if decided.how != "branch":
        return {"skipped": list(decided.skips)}
    below = Topology(versions.load(db, run.version_id).graph).downstream.get(task_id, ())
    return {"followed": sorted(set(below).difference(decided.skips))}


def _read(log: BinaryIO, start: int, end: int) -> Iterator[list[ParsedLine]]:
    with log:
        yield from log_reader.batches(log, start, end)


def _as_json(batches: Iterable[list[ParsedLine]], next_token: str | None) -> Iterator[str]:
    yield '{"content":['
    for number, batch in enumerate(batches):
        yield "," * bool(number) + json.dumps([_entry(line) for line in batch])[1:-1]
    yield f'],"continuation_token":{json.dumps(next_token)}}}'


def _entry(line: ParsedLine) -> dict[str, str | None]:
    if not (line.time and line.level):
        return {"event": line.text}
    timestamp = f"{line.time.replace(' ', 'T')}Z"
    return {"timestamp": timestamp, "event": line.text, "level": line.level.lower(), "logger": line.place}


def _xcom(found: FoundXCom) -> XCom:
    run, (task_id, map_index), key, at = found
    return XCom(
        key=key,
        timestamp=date_of(at),
        map_index=map_index,
        task_id=task_id,
        task_display_name=task_id,
        dag_id=run.dag_id,
        dag_display_name=run.dag_id,
        run_id=run.run_id,
        logical_date=date_of(run.logical_date),
        run_after=date_of(run.run_after),
    )
