"""What the routes of the REST API share: the forms of bodies, dates and errors, and paging."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, Path, Query, Response
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from turnout import settings
from turnout.core.errors import UserError, listing
from turnout.web import values

T = TypeVar("T")

# In a list route, this stands for every DAG or every run.
EVERY = "~"
MOST = 2**31 - 1

DAG = "/dags/{dag_id}"
RUN = f"{DAG}/dagRuns/{{run_id}}"
TASK = f"{RUN}/taskInstances/{{task_id}}"

# These are Airflow's filters that some lists lack. Ignoring one would give a script more than it wanted for.
_AIRFLOWS_FILTERS = re.compile(
    r"\w+_(pattern|gte?|lte?)|asset_dependency|bundle_(name|version)|conf_contains|executor|is_favorite|timetable_type"
)


class JsonReply(JSONResponse):
    def render(self, content: Any) -> bytes:
        # The JSON is escaped to ASCII, since a task can store text that UTF-8 cannot encode.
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
        except UserError as error:
            raise ValueError(str(error)) from None

    return validate


Moment = Annotated[datetime, AfterValidator(_as_validator(values.checked_date))]
Count = Annotated[int, Field(ge=0, le=MOST)]
Index = Annotated[int, Field(ge=-1, le=MOST)]
NumberInPath = Annotated[int, Path(ge=-1, le=MOST)]
Pattern = Annotated[str | None, Field(max_length=250)]
Names = Annotated[list[str] | None, Query(max_length=1000)]
RepeatKey = Annotated[
    str | None, Header(max_length=250, description="A repeat with the same key and body makes nothing.")
]


async def _seen(
    if_match: Annotated[str, Header(description="An ETag. If it is out of date, gives 409.")] = "*",
) -> str | None:
    # A proxy that compresses the reply marks its ETag as weak.
    return None if if_match == "*" else if_match.removeprefix("W/").strip('"')


Seen = Annotated[str | None, Depends(_seen)]


def set_etag(reply: Response, stamp: str) -> None:
    """Take the stamp before reading the entry, so that a change in between is a conflict."""
    reply.headers["ETag"] = f'"{stamp}"'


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

    @model_validator(mode="before")
    @classmethod
    def _has_every_filter(cls, given: dict[str, object]) -> object:
        if lacking := [name for name in given if name not in cls.model_fields and _AIRFLOWS_FILTERS.fullmatch(name)]:
            raise UserError(f"Turnout cannot filter this list by {listing(lacking)}.")
        return given

    def choices(self, name: str) -> tuple[list[str], list[str]]:
        """Returns the alternatives in NAME_pattern and in NAME_prefix_pattern. An empty list matches anything."""
        like, prefix = getattr(self, f"{name}_pattern"), getattr(self, f"{name}_prefix_pattern")
        return _choices(like), _choices(prefix)

    def admits(self, **texts: str) -> bool:
        """Whether each text meets the two patterns of its name."""
        return all(_meets(text, *self.choices(name)) for name, text in texts.items())

    @property
    def size(self) -> int:
        wanted = settings.integer("api", "fallback_page_limit") if self.limit is None else self.limit
        return min(wanted, settings.integer("api", "maximum_page_limit"))

    def order(self, fields: Collection[str]) -> list[str]:
        for name in self.order_by:
            if name.removeprefix("-") not in fields:
                raise UserError(f"This list cannot be ordered by {name!r}, but by {listing(sorted(fields), most=20)}.")
        return self.order_by

    def of(self, entries: Sequence[T], keys: Mapping[str, Callable[[T], Any]]) -> list[T]:
        """Sorts a list that is short enough to hold in memory, and returns the requested page of it."""
        return self.page_of(self.sorted(entries, keys))

    def page_of(self, entries: list[T]) -> list[T]:
        return entries[self.offset : self.offset + self.size]

    def sorted(self, entries: Sequence[T], keys: Mapping[str, Callable[[T], Any]]) -> list[T]:
        ordered = list(entries)
        for name in reversed(self.order(keys)):
            ordered.sort(key=_none_last(keys[name.removeprefix("-")]), reverse=name.startswith("-"))
        return ordered


def _none_last(key: Callable[[T], Any]) -> Callable[[T], tuple[bool, Any]]:
    return lambda entry: ((value := key(entry)) is None, value)


def _choices(pattern: str | None) -> list[str]:
    return [] if pattern in (None, EVERY) else [choice for each in str(pattern).split("|") if (choice := each.strip())]


def _meets(text: str, likes: list[str], prefixes: list[str]) -> bool:
    """A LIKE pattern matches anywhere in the text, ignoring case. `%` stands for any text, `_` for any character."""
    is_like = not likes or any(_has_in_turn(text, choice.split("%")) for choice in likes)
    return is_like and (not prefixes or text.startswith(tuple(prefixes)))


def _has_in_turn(name: str, parts: list[str]) -> bool:
    # The parts are matched one by one, since a regular expression with many `.*` can backtrack for years.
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
        raise UserError(f"update_mask names {listing(unknown)}, but there is only {listing(list(fields), most=20)}.")
    return {name: fields[name] for name in named} or body.model_dump(by_alias=True, exclude_unset=True)
