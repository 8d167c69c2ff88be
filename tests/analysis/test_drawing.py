"""The layout of graphs, and their SVG."""

import itertools
import random
from xml.etree import ElementTree

import pytest
from harness import ROOT

from turnout.analysis.drawing import svg
from turnout.analysis.drawing.display_state import DisplayState, by_task
from turnout.analysis.drawing.glyphs import GLYPHS
from turnout.analysis.drawing.layout import Rectangle, lay_out
from turnout.analysis.drawing.outline import outline
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import EdgeLabel, Graph, GroupSpec, TaskSpec
from turnout.core.states import TaskState
from turnout.core.topology import groups_around


def random_graph(dice):
    groups = []
    for number in range(dice.randrange(6)):
        groups.append(GroupSpec(f"g{number}", dice.choice([None, *(group.group_id for group in groups)])))
    tasks = []
    for number in range(dice.randrange(30)):
        upstream = tuple(task.task_id for task in dice.sample(tasks, min(number, dice.randrange(3))))
        group = dice.choice([None, *(group.group_id for group in groups)])
        tasks.append(TaskSpec(task_id=f"t{number}" * dice.randint(1, 4), upstream=upstream, group=group))
    return Graph(dag_id="d", tasks=tuple(tasks), groups=tuple(groups))


def overlap(one, other):
    across = one.x < other.x + other.width and other.x < one.x + one.width
    return across and one.y < other.y + other.height and other.y < one.y + one.height


def holds(outer, inner):
    across = outer.x <= inner.x and inner.x + inner.width <= outer.x + outer.width
    return across and outer.y <= inner.y and inner.y + inner.height <= outer.y + outer.height


def test_a_wide_fan_has_room_and_keeps_its_order_when_a_group_opens():
    groups = tuple(GroupSpec(f"g{number}") for number in range(20))
    inside = (TaskSpec(task_id=f"t{each.group_id}", upstream=("start",), group=each.group_id) for each in groups)
    graph = Graph(dag_id="d", tasks=(TaskSpec(task_id="start"), *inside), groups=groups)
    start, *others = lay_out(outline(graph, [each.group_id for each in groups if each.group_id != "g3"])).boxes
    assert others == sorted(others, key=lambda box: box.y)
    assert others[0].x - start.x - start.width > 200
    assert 'class="arrows crowded"' in svg.draw(graph, svg.View())


@pytest.mark.parametrize("folds", [False, True])
def test_nothing_overlaps_in_random_graphs(folds):
    for seed in range(150):
        graph = random_graph(dice := random.Random(seed))
        shown = outline(graph, [group.group_id for group in graph.groups if folds and dice.random() < 0.5])
        layout, ways = lay_out(shown), groups_around(graph)
        assert sorted(each for box in shown.boxes for each in box.task_ids) == sorted(t.task_id for t in graph.tasks)
        assert not any(itertools.starmap(overlap, itertools.combinations(layout.boxes, 2))), seed
        for box, place in zip(shown.boxes, layout.boxes, strict=True):
            assert holds(Rectangle(0, 0, layout.width, layout.height), place), seed
            for group, around in layout.groups.items():
                assert holds(around, place) if group in ways[box.group] else not overlap(around, place), seed
        for points in layout.arrows:
            assert folds or points[0][0] < points[-1][0], seed
            for (x, y), (to_x, _) in zip(points[1::2], points[2::2], strict=False):
                assert not any(overlap(Rectangle(x, y, to_x - x, 1), place) for place in layout.boxes), seed


def test_a_long_chain_is_one_straight_line():
    tasks = tuple(TaskSpec(task_id=f"t{n}", upstream=(f"t{n - 1}",) * bool(n)) for n in range(3000))
    assert len({box.y for box in lay_out(outline(Graph(dag_id="d", tasks=tasks))).boxes}) == 1


def test_every_state_has_a_shape_of_its_own_and_can_stand_for_many():
    assert len({GLYPHS[state] for state in TaskState}) == len(TaskState)
    for state in TaskState:
        (stands := DisplayState()).add(state, 2, None, None)
        assert (stands.state, stands.tally()) == (state, [(state, 2)])


def test_the_path_taken_is_strong_and_labels_stay_text():
    tasks = (TaskSpec(task_id="a"), *(TaskSpec(task_id=name, upstream=("a",)) for name in "bcd"))
    graph = Graph(dag_id="d", tasks=tasks, labels=(EdgeLabel("a", "b", "<b>&\x07"),))
    states = zip("abcd", ["success", "running", "skipped", "none"], strict=True)
    view = svg.View(by_task(TaskInstanceRecord(task_id=name, state=TaskState(state)) for name, state in states))
    drawing = ElementTree.fromstring(svg.draw(graph, view))
    assert [arrow.get("class") for arrow in drawing.find("*[@class='arrows']")] == ["taken", "passed", "open"]
    assert drawing.find("*[@class='label']").text == "<b>& "


def test_the_command_draws_a_file_with_its_rules(turnout):
    drawing = ElementTree.fromstring(turnout("graph", ROOT / "examples/cleanup_and_alert.py", "--format", "svg").stdout)
    assert drawing.find("{*}style").text == svg.stylesheet()
    assert "one_failed" in [each.text for each in drawing.findall(".//*[@class='rule']")]
