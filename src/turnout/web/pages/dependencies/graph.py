"""The graph of DAGs and assets, around the one that is selected, beside a list of them all."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from markupsafe import Markup

from turnout.analysis.drawing import svg
from turnout.analysis.drawing.outline import Arrow, Box, Outline
from turnout.operations.dependencies import asset_waits
from turnout.operations.dependencies.network import Network, Node, current
from turnout.store import dags
from turnout.web.app_state import Db
from turnout.web.pages import links
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import Number, page, page_router

router = page_router()

_ROWS, _MOST_EDGES = 50, 30
_STEPS, _MOST_DRAWN, _MOST_BESIDE_ONE = 3, 40, 10
_LABELS = {"triggers": "triggers", "is awaited by": "sensor", "is read by": "inlet"}


@router.get("/assets", dependencies=LIVE)
def dependency_graph(
    request: Request,
    db: Db,
    focus: str = "",
    q: Annotated[str, Query(max_length=200)] = "",
    show: Literal["assets", "dags"] = "assets",
    start: Number = 0,
) -> Response:
    network, last_events = current(db)
    everything = network.by_name
    words = q.casefold().split()
    matches = [node for node in everything if all(word in _searched(node) for word in words)]
    lists = {
        "assets": [each for each in matches if each.kind != "DAG"],
        "dags": [each for each in matches if each.kind == "DAG"],
    }
    selected = network.nodes.get(focus)
    # Of a large graph with nothing selected, the part with the most edges is drawn.
    centre = selected or (network.busiest if everything[_MOST_DRAWN:] else None)
    drawn = list(network.nodes)
    if centre:
        drawn = network.around(centre.key, steps=_STEPS, most=_MOST_DRAWN, most_each=_MOST_BESIDE_ONE)
    edges = network.edges_at(selected.key) if selected else []
    return page(
        request,
        "dependencies/graph.html",
        q=q,
        show=show,
        counts={name: len(each) for name, each in lists.items()},
        rows=lists[show][start : start + _ROWS],
        paging=(start, _ROWS, len(lists[show])),
        network=network,
        last_events=last_events,
        selected=selected,
        unknown=network.node(focus) if focus and not selected else None,
        centre=centre,
        drawn=len(drawn),
        edges=edges[:_MOST_EDGES],
        more_edges=len(edges[_MOST_EDGES:]),
        wait=asset_waits.of_dag(db, dags.get(db, selected.name)) if selected and selected.kind == "DAG" else None,
        drawing=_drawing(request, network, drawn, selected) if drawn else None,
    )


def _searched(node: Node) -> str:
    return (f"{node.name} {node.asset.spec.uri} {node.asset.spec.group}" if node.asset else node.name).casefold()


def _drawing(request: Request, network: Network, keys: list[str], selected: Node | None) -> Markup:
    place = {key: number for number, key in enumerate(sorted(keys))}
    labels: dict[tuple[int, int], str] = {}
    for edge in (edge for key in place for edge in network.out_of[key] if edge.target in place and edge.target != key):
        ends, label = (place[edge.source], place[edge.target]), _LABELS.get(edge.kind, "")
        # An asset that both schedules a DAG and is read by it has the plain arrow.
        labels[ends] = label and labels.get(ends, label)
    boxes = tuple(_box(network, network.nodes[key], place) for key in place)
    arrows = tuple(Arrow(*ends, label, ()) for ends, label in labels.items())
    view = svg.View(
        selected=selected.key if selected else None, link_to_task=lambda key: links.here(request, focus=key)
    )
    return Markup(svg.draw_outline(Outline(boxes, (), arrows), "DAGs and assets", view))


def _box(network: Network, node: Node, drawn: dict[str, int]) -> Box:
    left_out = {end for edge in network.edges_at(node.key) for end in (edge.source, edge.target)} - drawn.keys()
    kind = f"{'missing ' * (not node.is_defined)}{'paused ' * node.is_paused}{node.kind}"
    return Box(node.key, node.name, f"{kind} +{len(left_out):,}" if left_out else kind, None, ())
