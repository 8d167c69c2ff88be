"""What the routes of the REST API share: the forms of bodies, dates and errors, and paging."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Path, Query
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from turnout import settings
from turnout.core.errors import Refusal, listing
from turnout.web import values

T = TypeVar("T")

# In a list route, this stands for every DAG or every run.
EVERY = "~"
MOST = 2**31 - 1

DAG = "/dags/{dag_id}"
RUN = f"{DAG}/dagRuns/{{run_id}}"
TASK = f"{RUN}/taskInstances/{{task_id}}"


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # In ASCII, since a task can store text that UTF-8 cannot hold.
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


class Problem(BaseModel):
    detail: str | dict[str, Any]


def router_for(tag: str, prefix: str = "/api/v2") -> APIRouter:
    problems: dict[int | str, dict[str, Any]] = {status: {"model": Problem} for status in (400, 401, 403, 404, 409)}
    return APIRouter(prefix=prefix, tags=[tag], responses=problems)


def _as_validator(check: Callable[[T], Any]) -> Callable[[T], Any]:
    def validate(value: T) -> Any:
        try:
            return check(value)
        except Refusal as refusal:
            raise ValueError(str(refusal)) from None

    return validate


Moment = Annotated[datetime, AfterValidator(_as_validator(values.checked_date))]
Count = Annotated[int, Field(ge=0, le=MOST)]
Index = Annotated[int, Field(ge=-1, le=MOST)]
NumberInPath = Annotated[int, Path(ge=-1, le=MOST)]
Names = Annotated[list[str] | None, Query(max_length=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _can_be_stored(cls, given: object) -> object:
        _as_validator(values.check_json)(given)
        return given


class Paging(BaseModel):
    limit: Count | None = None
    offset: Count = 0
    order_by: list[str] = Field([], max_length=10, description="Fields. A minus before one descends.")

    @property
    def size(self) -> int:
        asked = settings.integer("api", "fallback_page_limit") if self.limit is None else self.limit
        return min(asked, settings.integer("api", "maximum_page_limit"))

    def order(self, fields: Collection[str]) -> list[str]:
        for name in self.order_by:
            if name.removeprefix("-") not in fields:
                raise Refusal(f"This list cannot be ordered by {name!r}, but by {listing(sorted(fields), most=20)}.")
        return self.order_by

    def of(self, entries: Sequence[T], keys: Mapping[str, Callable[[T], Any]]) -> list[T]:
        """One page of a list that is short enough to have at hand."""
        ordered = list(entries)
        for name in reversed(self.order(keys)):
            ordered.sort(key=_none_first(keys[name.removeprefix("-")]), reverse=name.startswith("-"))
        return ordered[self.offset : self.offset + self.size]


def _none_first(key: Callable[[T], Any]) -> Callable[[T], tuple[bool, Any]]:
    return lambda entry: ((value := key(entry)) is not None, value)


def is_like(name: str, pattern: str | None) -> bool:
    """Anywhere in the name and in any case, with `%` for any text, `_` for any character and `|` between choices."""
    if pattern in (None, EVERY):
        return True
    return any(_has_in_turn(name, choice.strip().split("%")) for choice in str(pattern).split("|"))


def _has_in_turn(name: str, parts: list[str]) -> bool:
    # Part by part, since one expression with many `.*` can take years.
    at = 0
    for part in parts:
        if not (found := re.compile(re.escape(part).replace("_", "."), re.IGNORECASE).search(name, at)):
            return False
        at = found.end()
    return True


def masked_by(update_mask: list[str] | None, body: BaseModel) -> dict[str, Any]:
    """What a PATCH changes: the fields that were sent or, if there is a mask, those that it names."""
    fields = body.model_dump(by_alias=True)
    named = [name for each in update_mask or () for name in each.split(",")]
    if unknown := [name for name in named if name not in fields]:
        raise Refusal(f"update_mask names {listing(unknown)}, but there is only {listing(list(fields), most=20)}.")
    return {name: fields[name] for name in named} or body.model_dump(by_alias=True, exclude_unset=True)
