"""The stylesheet, the script and the icon. Each has its digest in its address, so a browser can cache it forever."""

import hashlib
from functools import cache
from importlib import resources

from fastapi import APIRouter, HTTPException, Response

from turnout.analysis.drawing import glyphs, svg
from turnout.web.pages import links

router = APIRouter(include_in_schema=False)

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def idiomorph() -> str:
    """It is empty if npm could not be reached when Turnout was built. See hatch_build.py."""
    try:
        return resources.files("turnout_scripts").joinpath("idiomorph.min.js").read_text("utf-8") + ";\n"
    except (ModuleNotFoundError, FileNotFoundError):
        return ""


@cache
def _contents() -> dict[str, str]:
    def read(*names: str) -> str:
        return "".join(resources.files("turnout.web").joinpath("static", name).read_text("utf-8") for name in names)

    return {
        "turnout.css": svg.stylesheet()
        + glyphs.as_css()
        + read("frame.css", "views.css", "across.css", "dependencies.css", "forms.css", "history.css"),
        "turnout.js": '"use strict";' + idiomorph() + read("pages.js", "graph.js"),
        "icon.svg": read("icon.svg"),
    }


@cache
def address(name: str) -> str:
    return links.to(f"/static/{name}", v=hashlib.sha256(_contents()[name].encode()).hexdigest()[:10])


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _contents():
        raise HTTPException(404, "There is no such file.")
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(_contents()[name], headers=headers, media_type=_TYPES[name.rpartition(".")[2]])
