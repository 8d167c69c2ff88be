"""What the routes of /api/v1 share: their addresses, queries and paging, and the form of their replies."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache
from inspect import signature
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from starlette.convertors import StringConvertor, register_url_convertor

from turnout.core.errors import NotFound, UserError, did_you_mean, listing
from turnout.core.states import UNMAPPED
from turnout.web import values
from turnout.web.api import common
from turnout.web.api.common import Count, Moment
from turnout.web.auth.authentication import API_V1

Model = TypeVar("Model", bound=BaseModel)
Json = dict[str, Any]

PAGE_SIZE = 100
# A batch has no limit in Airflow 2. Ours bounds the memory that one request takes.
_MOST_IN_BATCH = 10_000


class _Index(StringConvertor):
    # Nine digits fit in a column of any database.
    regex = "-?[0-9]{1,9}"


# With this, a word after a task's id is a route that we lack, and not a bad number.
register_url_convertor("map_index", _Index())
INDEX = f"{common.TASK}/{{map_index:map_index}}"


async def _index_in_path(request: Request) -> int:
    return int(request.path_params.get("map_index", UNMAPPED))


# For a route that has one address under TASK, and another under INDEX.
IndexInPath = Annotated[int, Depends(_index_in_path)]


def _split(given: list[str]) -> list[str]:
    return [part.strip() for each in given for part in each.split(",") if part.strip()]


# A list in a query may repeat its name, or have commas.
Several = Annotated[list[str], BeforeValidator(_split), Field(max_length=1000)]
Date = Annotated[Moment | None, BeforeValidator(lambda date: values.with_plus(date) if isinstance(date, str) else date)]


class Wanted(BaseModel):
    """A route's whole query, as its parameter `wanted`. A route without that parameter takes no query."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _knows_every_name(cls, given: Mapping[str, object]) -> object:
        _refuse_unknown(given, cls.model_fields)
        return given


class Masked(Wanted):
    update_mask: Several = Field([])

    def for_body(self, body: BaseModel) -> list[str]:
        """A field that the mask names and the body lacks would otherwise be emptied."""
        sent = body.model_dump(by_alias=True, exclude_unset=True)
        if lacking := [name for name in self.update_mask if name not in sent]:
            raise UserError(f"update_mask names {listing(lacking)}, which the body does not have.")
        return self.update_mask


class Fields(Wanted):
    fields: Several = Field([])

    def only(self, entry: Json) -> Json:
        for name in self.fields:
            if name not in entry:
                raise UserError(f"There is no field {name!r}.{did_you_mean(name, entry)}")
        return {name: entry[name] for name in self.fields} or entry


class Page(Wanted):
    limit: Count = PAGE_SIZE
    offset: Count = 0

    def as_v2(self, model: type[Model], **instead: Any) -> Model:
        return translated(self, model, **{"limit": self.limit or PAGE_SIZE} | instead)


class OrderedPage(Page):
    order_by: str = ""

    def as_v2(self, model: type[Model], **instead: Any) -> Model:
        return super().as_v2(model, **{"order_by": order_of(self.order_by)} | instead)


class Dated(BaseModel):
    execution_date_gte: Date = None
    execution_date_lte: Date = None
    start_date_gte: Date = None
    start_date_lte: Date = None
    end_date_gte: Date = None
    end_date_lte: Date = None


class Updated(BaseModel):
    updated_at_gte: Date = None
    updated_at_lte: Date = None


class Batch(common.Body, Dated):
    page_limit: Annotated[Count, Field(ge=1)] = PAGE_SIZE
    page_offset: Count = 0

    def size(self, total: int) -> int:
        """Refuses a page that is too large, since a script would take a shortened one for the whole."""
        if min(self.page_limit, total - self.page_offset) > _MOST_IN_BATCH:
            raise UserError(f"A page holds at most {_MOST_IN_BATCH:,} entries. Lower page_limit, and use page_offset.")
        return min(self.page_limit, _MOST_IN_BATCH)


def router_for(prefix: str = API_V1) -> APIRouter:
    # Airflow 2's own OpenAPI document describes these routes.
    return APIRouter(prefix=prefix, include_in_schema=False, dependencies=[Depends(_refuse_unread_query)])


async def _refuse_unread_query(request: Request) -> None:
    if not _reads_query(request.scope["endpoint"]):
        _refuse_unknown(request.query_params, ())


@cache
def _reads_query(endpoint: Callable[..., object]) -> bool:
    return "wanted" in signature(endpoint).parameters


def _refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        raise UserError(f"This route has no parameter {unknown[0]!r}.{did_you_mean(unknown[0], known)}")


def translated(given: BaseModel, model: type[Model], **instead: Any) -> Model:
    """Makes the query or body of /api/v2 from the fields that it has in common with one of /api/v1."""
    renamed = {_in_v2(name): value for name, value in given}
    return model.model_construct(**{name: renamed[name] for name in model.model_fields if name in renamed} | instead)


def order_of(order_by: str) -> list[str]:
    return [_in_v2(order_by)] if order_by else []


def _in_v2(name: str) -> str:
    return name.replace("execution_date", "logical_date")


def picked(entry: BaseModel | Json, names: str) -> Json:
    """Takes the fields with these names, which are separated by spaces, from a reply of /api/v2."""
    fields = dict(entry)
    return {name: plain(fields[_in_v2(name)]) for name in names.split()}


def plain(value: object) -> object:
    # Airflow 2 ends a date in +00:00. Before Python 3.11, a script's `fromisoformat` cannot read a Z.
    return value.isoformat() if isinstance(value, datetime) else value


def or_empty(key: str, find: Callable[[], Json]) -> Json:
    """Airflow 2 lists nothing, and gives no error, for a DAG, a run or a task that does not exist."""
    try:
        return find()
    except NotFound:
        return {key: [], "total_entries": 0}
