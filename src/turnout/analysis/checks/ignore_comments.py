"""`# turnout: ignore[code]`, on or just above the statement that makes a task, its decider, or the DAG."""

import ast
import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable

from turnout.analysis.checks.finding import Finding
from turnout.analysis.subject import Subject
from turnout.core.graph import Location

_COMMENT = re.compile(r"#\s*turnout:\s*ignore\[([^\]]*)\]")


class IgnoreComments:
    def __init__(self, text_of: Callable[[str], str]) -> None:
        self._text_of = text_of
        self._files: dict[str, dict[int, set[str]]] = {}

    def silences(self, subject: Subject, finding: Finding) -> bool:
        tasks = [subject.tasks[each].defined_at for each in (finding.task_id, finding.decider) if each]
        places = filter(None, [finding.where, subject.graph.defined_at, *tasks])
        return any(finding.code in self._codes(where) for where in places)

    def _codes(self, where: Location) -> set[str]:
        if where.file not in self._files:
            self._files[where.file] = _ignored_by_line(self._text_of(where.file))
        return self._files[where.file].get(where.line, set())


def _ignored_by_line(text: str) -> dict[int, set[str]]:
    if not _COMMENT.search(text):
        return {}
    try:
        tree, tokens = ast.parse(text), list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return {}
    spans = [_span(node) for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Call)]
    ignored: dict[int, set[str]] = defaultdict(set)
    waiting: set[str] = set()
    for token in tokens:
        if token.type == tokenize.COMMENT and (found := _COMMENT.search(token.string)):
            waiting |= {code.strip() for code in found[1].split(",")}
        # A comment on a line of its own is about the next line that has code.
        if waiting and token.line.strip() and not token.line.lstrip().startswith("#"):
            line = token.start[0]
            for each in {line, *(span.start for span in spans if line in span), *_statement_at(spans, line)}:
                ignored[each] |= waiting
            waiting = set()
    return ignored


def _span(node: ast.stmt | ast.Call) -> range:
    """Of a statement with a block, only the head, decorators included."""
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    if block := getattr(node, "body", None):
        return range(first, max(node.lineno + 1, _span(block[0]).start))
    return range(first, (node.end_lineno or first) + 1)


def _statement_at(spans: list[range], line: int) -> range:
    """The lines of the smallest statement or call that spreads over this one and others."""
    return min((span for span in spans if line in span and len(span) > 1), key=len, default=range(0))
