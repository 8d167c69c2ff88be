"""Everything that a process needs to test or render one task."""

from msgspec import Struct, field

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import DagFile, RunRecord


class TaskTest(Struct, frozen=True):
    """`run` is a stored run, whose conf and XComs the task sees, or one that is made up and has the id 0."""

    graph: Graph
    file: DagFile
    run: RunRecord
    instance: TaskInstanceRecord
    # JSON that overrides the task's own params.
    params: str = "{}"
    environment: dict[str, str] = field(default_factory=dict)
