"""Which groups a page shows folded. Its address names those that differ from how the DAG is first shown."""

from typing import Annotated

from fastapi import Query, Request
from markupsafe import Markup

from turnout.analysis.drawing import display_state, outline, svg
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Explanation
from turnout.core import reasons
from turnout.core.graph import Graph
from turnout.core.topology import groups_around
from turnout.web.pages import links

Toggled = Annotated[list[str] | None, Query(alias="toggle")]


def search_redirect(request: Request, graph: Graph) -> str | None:
    """If the address has `find`, returns the address to redirect to, which selects the first matching task."""
    if (wanted := request.query_params.get("find")) is None:
        return None
    matches = [task.task_id for task in graph.tasks if wanted.strip().casefold() in task.task_id.casefold()]
    task_id = wanted if wanted in matches else next(iter(matches), None)
    return links.here(request, find=None, task=task_id if wanted else None)


class Folding:
    def __init__(self, request: Request, graph: Graph, toggled: list[str] | None, selected: str | None = None) -> None:
        self._request, self._graph, self._selected = request, graph, selected
        self.ways = groups_around(graph)
        self._at_first = outline.folded_at_first(graph)
        self._of_selected = {way for task in graph.tasks if task.task_id == selected for way in self.ways[task.group]}
        self.folded = (self._at_first ^ set(toggled or ())) - self._of_selected

    def link(self, group: str) -> str:
        """Returns the address that toggles a group. Folding the group of the selected task deselects that task."""
        selected = None if group in self._of_selected else self._selected
        return links.here(self._request, toggle=sorted(self._at_first ^ self.folded ^ {group}), task=selected)

    def drawing(self, evidence: Evidence | None = None, explanation: Explanation | None = None) -> Markup:
        # Links hold only the query, since repeating the path would make up most of a large drawing's size.
        rest = links.here(self._request, task=None, start=None, toggle=sorted(self._at_first ^ self.folded)).partition(
            "?"
        )[2]
        view = svg.View(
            display_state.by_task(evidence.table) if evidence else None,
            self.folded,
            self._selected,
            _chain(evidence, explanation) if evidence and explanation and self._selected else set(),
            lambda task_id: "&".join(filter(None, [links.to("", task=task_id), rest])),
            self.link,
        )
        # The drawing has escaped every name.
        return Markup(svg.draw(self._graph, view))


def _chain(evidence: Evidence, explanation: Explanation) -> set[str]:
    """Returns the tasks that an explanation names, and the branches that skipped them."""
    lit = {key.task_id for key in explanation.own_tasks}
    reasons_given = (each.reason for task_id in lit for each in evidence.of(task_id))
    return lit | {reason.decider.task_id for reason in reasons_given if isinstance(reason, reasons.SkippedBy)}
