"""The logs and XComs of tasks."""

import base64
import json
from collections.abc import Iterable, Iterator
from typing import Annotated

from fastapi import Header, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from turnout.core.errors import NotFound, UserError
from turnout.core.states import UNMAPPED
from turnout.operations.dags import stored
from turnout.operations.logs.log_reader import ParsedLine
from turnout.web.api import task_output as v2
from turnout.web.api.common import TASK, Index, NumberInPath
from turnout.web.api_v1.common import Json, Page, Wanted, or_empty, picked, router_for
from turnout.web.app_state import Db

router = router_for()

_OF_XCOM = "key timestamp execution_date map_index task_id dag_id"


class LogQuery(Wanted):
    map_index: Index = UNMAPPED
    token: str = ""
    # A reply always has the rest of the log, as with Airflow's own log files.
    full_content: bool = False


class XComList(Page):
    map_index: Index | None = None
    xcom_key: str | None = None


class XComQuery(Wanted):
    map_index: Index = UNMAPPED
    stringify: bool = True
    deserialize: bool = False


class _Position(BaseModel):
    """Scripts decode Airflow's token to learn whether the log has ended, so ours has the same form."""

    end_of_log: bool = False
    log_pos: int = Field(0, ge=0)

    @classmethod
    def of(cls, token: str) -> "_Position":
        try:
            return cls.model_validate_json(base64.urlsafe_b64decode(token.partition(".")[0] + "==") if token else "{}")
        except ValueError:
            raise UserError("That is not a continuation_token of a log.") from None

    @property
    def token(self) -> str:
        return base64.urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=") + ".unsigned"


@router.get(f"{TASK}/logs/{{try_number}}")
def get_log(
    db: Db,
    dag_id: str,
    run_id: str,
    task_id: str,
    try_number: NumberInPath,
    wanted: Annotated[LogQuery, Query()],
    accept: Annotated[str, Header()] = "application/json",
) -> StreamingResponse:
    run, start = stored.run(db, dag_id, run_id), _Position.of(wanted.token).log_pos
    task = stored.task(db, run, task_id, wanted.map_index)
    try:
        part = v2.read_log(run, task, try_number, start)
    except NotFound as error:
        # Scripts ask for the first try of every task. Airflow 2 says in the text that there is none.
        part = v2.LogPart([[ParsedLine(0, str(error))]], None, task.state.finished)
    texts = ("".join(map(_as_written, batch)) for batch in part.batches)
    if "text/plain" in accept or "application/json" not in accept:
        return StreamingResponse(texts, media_type="text/plain")
    token = _Position(end_of_log=part.is_whole, log_pos=part.size or 0).token
    return StreamingResponse(_as_json(texts, token), media_type="application/json")


@router.get(f"{TASK}/xcomEntries")
def list_xcoms(db: Db, dag_id: str, run_id: str, task_id: str, wanted: Annotated[XComList, Query()]) -> Json:
    def find() -> Json:
        query = wanted.as_v2(v2.XComFilters, order_by=["dag_id", "task_id", "run_id", "map_index", "key"])
        found = v2.list_xcoms(db, dag_id, run_id, task_id, query)
        entries = [picked(each, _OF_XCOM) for each in found.xcom_entries]
        return {"xcom_entries": entries, "total_entries": found.total_entries}

    return or_empty("xcom_entries", find)


@router.get(f"{TASK}/xcomEntries/{{xcom_key:path}}")
def get_xcom(
    db: Db, dag_id: str, run_id: str, task_id: str, xcom_key: str, wanted: Annotated[XComQuery, Query()]
) -> Json:
    found = v2.get_xcom(db, dag_id, run_id, task_id, xcom_key, wanted.map_index, wanted.stringify, wanted.deserialize)
    return picked(found, f"{_OF_XCOM} value")


def _as_written(line: ParsedLine) -> str:
    return f"[{line.time}] {{{line.place}}} {line.level} - {line.text}\n" if line.time else f"{line.text}\n"


def _as_json(texts: Iterable[str], token: str) -> Iterator[str]:
    """Airflow 2's `content` is the `repr` of a list of pairs of a host and its text, which scripts evaluate."""
    yield "{\"content\":\"[('', '"
    for text in texts:
        # A double quote in front makes `repr` choose single quotes for every piece.
        yield json.dumps(repr(f'"{text}')[2:-1])[1:-1]
    yield f'\')]","continuation_token":"{token}"}}'
