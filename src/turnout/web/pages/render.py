"""Rendering templates, which escape every value, and reading forms."""

import json
import secrets
import time
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any
from urllib.parse import parse_qsl

import jinja2
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from turnout import settings
from turnout.analysis import summary
from turnout.analysis.drawing import display_state
from turnout.analysis.why.reader import ON_PAGE
from turnout.analysis.wording import brief, place
from turnout.core.errors import UserError
from turnout.core.records import RunRecord
from turnout.operations.admin import names
from turnout.web.pages import highlight, links, static_files

_MOST_FIELDS = 2000

Number = Annotated[int, Query(ge=0, lt=2**31)]
MapIndex = Annotated[int, Query(ge=-1, lt=2**31)]


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False)


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> Response:
    context |= {"here": partial(links.here, request), "query": request.query_params}
    user, live = getattr(request.state, "actor", None), getattr(request.state, "live", None)
    html = _environment().get_template(template).render(context, user=user, live=live)
    return Response(html.encode(errors="replace"), status, media_type="text/html")


def redirect(address: str) -> Response:
    return RedirectResponse(links.to(address), 303)


async def _form(request: Request) -> dict[str, str]:
    try:
        fields = parse_qsl((await request.body()).decode(), True, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise UserError("The form cannot be read.") from None
    names.check_texts((text for field in fields for text in field), "The form")
    return {name: as_sent(value) for name, value in fields}


def as_sent(text: str) -> str:
    """The text as it comes back from a box that was left alone."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd").encode(errors="replace").decode()


Form = Annotated[dict[str, str], Depends(_form)]


def glyph_of(run: RunRecord) -> str:
    """Returns the name of the run's glyph. "flawed" is a success in which tasks failed."""
    return "flawed" if summary.hidden_failures(run) else run.state.value


def seconds_of(run: RunRecord) -> float | None:
    return max(0.0, run.ended_at - run.started_at) if run.started_at and run.ended_at else None


@cache
def _environment() -> jinja2.Environment:
    zone = settings.timezone()

    def when(timestamp: float | None, form: str = "%Y-%m-%d %H:%M:%S") -> str:
        return "" if timestamp is None else datetime.fromtimestamp(timestamp, zone).strftime(form)

    def clock(utc: str | None) -> str:
        """Formats the time of a log line. A task can print text that only looks like a time."""
        try:
            return when(datetime.fromisoformat(f"{utc}Z").timestamp(), "%H:%M:%S") if utc else ""
        except (ValueError, OverflowError):
            return ""

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("turnout.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(links=links, static=static_files.address, zone=str(zone), new_key=secrets.token_urlsafe)
    environment.filters.update(
        when=when,
        clock=clock,
        took=lambda seconds: "" if seconds is None else summary.duration(seconds),
        word=lambda state: "success, with failed tasks" if state == "flawed" else display_state.word(state),
        since=lambda at: max(0.0, time.time() - at),
        look=glyph_of,
        seconds=seconds_of,
        brief=partial(brief, write_date=ON_PAGE.date),
        in_words=lambda backlog: backlog.in_words(ON_PAGE),
        place=place,
        pretty=partial(json.dumps, indent=2, ensure_ascii=False),
        compact=partial(json.dumps, ensure_ascii=False),
        highlighted=highlight.lines_of,
        number="{:,}".format,
        counted=lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    )
    return environment
