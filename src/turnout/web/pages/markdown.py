"""Users' Markdown as HTML. Their own HTML stays text, and nothing in the result loads or runs anything."""

import textwrap
from functools import cache

from markdown_it import MarkdownIt
from markupsafe import Markup


@cache
def _parser() -> MarkdownIt:
    # It also refuses links whose scheme can run a script.
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")


def rendered(text: str) -> Markup:
    """Text that is indented as a whole, as in a DAG file, is not taken for code."""
    parser = _parser()
    tokens = parser.parse(textwrap.dedent(text))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            # They go below the page's own headings.
            token.tag = "h3"
        # The pages' policy forbids the inline style that aligns a table's column.
        token.attrs.pop("style", None)
    return Markup(parser.renderer.render(tokens, parser.options, {}))
