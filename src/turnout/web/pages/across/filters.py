"""The filters in the address of a page. Dates are absolute and pages begin at a key, so a link keeps its meaning."""

from typing import Annotated, Any, Literal

import msgspec
from pydantic import AfterValidator, BaseModel, Field

from turnout.control.run_request import parse_date
from turnout.core.errors import UserError
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.admin import names
from turnout.store import dags, page_queries
from turnout.store.across.listings import Place, Scope, TaskFilter
from turnout.store.db.database import Database
from turnout.web import values
from turnout.web.app_state import AppState


def _storable(text: str) -> str:
    names.check_texts([text], "The address")
    return text


Text = Annotated[str, Field(max_length=600), AfterValidator(_storable)]
_RunNumber = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
_Index = Annotated[int, msgspec.Meta(ge=-1, lt=2**31)]
# Times outside these cannot be shown in every zone.
_EARLIEST, _LATEST = parse_date("1000-01-01T00:00Z").timestamp(), parse_date("9999-01-01T00:00Z").timestamp()


class Period(BaseModel):
    since: Text = ""
    until: Text = ""

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        return _time(self.since), _time(self.until)


class _Filters(Period):
    dag: Text = ""
    tag: Text = ""

    @property
    def chosen(self) -> dict[str, Any]:
        """The filters that are set, for a link."""
        return {name: value for name in FILTERS if (value := getattr(self, name, ""))}

    def scope(self, db: Database, shared: AppState) -> Scope:
        dag_ids = [self.dag.strip()] if self.dag else None
        if self.tag:
            digests = page_queries.current_digests(db)
            named = [dag for dag in dags.active(db) if dag_ids is None or dag.dag_id in dag_ids]
            tags = {dag.dag_id: shared.tags_of(db, dag.version_id, digests.get(dag.version_id, "")) for dag in named}
            dag_ids = [dag_id for dag_id in tags if self.tag in tags[dag_id]]
        return Scope(dag_ids, *self.bounds)


class RunFilters(_Filters):
    state: RunState | Literal[""] = ""


class TaskFilters(_Filters):
    state: TaskState | Literal[""] = ""
    pool: Text = ""
    queue: Text = ""

    @property
    def of_tasks(self) -> TaskFilter:
        return TaskFilter(self.state or None, self.pool or None, self.queue or None)


FILTERS = tuple(TaskFilters.model_fields)


def name_of(run: int, task: TaskKey | None = None) -> str:
    """What stands for a run or a task instance in an address."""
    return f"{run}:{task.map_index}:{task.task_id}" if task else str(run)


def named(text: str) -> tuple[int, TaskKey | None]:
    run, *task = text.split(":", 2)
    if not task:
        return _number(run, _RunNumber), None
    return _number(run, _RunNumber), TaskKey(task[-1], _number(task[0], _Index))


def name_of_place(place: Place) -> str:
    return f"{place.logical_date!r}:{name_of(place.run, place.task)}"


def place_named(text: str) -> Place | None:
    date, _, rest = text.partition(":")
    return Place(_number(date, float), *named(rest)) if text else None


def _number(text: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        raise UserError(f"The address has {text[:40]!r} in place of a number. Part of it may be cut off.") from None


def _time(text: str) -> float | None:
    if not text:
        return None
    return min(max(parse_date(values.with_plus(text)).timestamp(), _EARLIEST), _LATEST)
