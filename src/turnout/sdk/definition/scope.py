"""Where user code is at this moment: its open `with` blocks, its line, and the task that it runs in."""

import os
import sys
from typing import TYPE_CHECKING

from turnout.core.graph import Location

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.definition.setup_teardown import SetupTeardownBlock
    from turnout.sdk.definition.task_group import TaskGroup
    from turnout.sdk.runtime.context import Context

# `import turnout` would make a circle, since that package exports the names of the sdk.
OUR_FOLDER = sys.modules["turnout"].__path__[0] + os.sep

open_dags: "list[DAG]" = []
open_groups: "list[TaskGroup]" = []
open_blocks: "list[SetupTeardownBlock]" = []
# While a file is being imported, this collects the DAGs made by `with` or @dag, which need no global name. Each comes
# with the path of the module that made it.
registered_dags: "list[tuple[DAG, str]] | None" = None
# The context of the task that this process is running.
task_context: "Context | None" = None


def current_dag() -> "DAG | None":
    return open_dags[-1] if open_dags else None


def current_group(dag: "DAG | None") -> "TaskGroup | None":
    if open_groups and dag in (None, open_groups[-1].dag):
        return open_groups[-1]
    return dag.task_group if dag else None


def placement(dag: "DAG | None", group: "TaskGroup | None") -> "tuple[DAG | None, TaskGroup | None]":
    """Returns the DAG and the group of a new task: those that it was given, or else those of the open blocks."""
    dag = dag or (group.dag if group else current_dag())
    group = group or current_group(dag)
    return dag or (group.dag if group else None), group


def get_unique_task_id(task_id: str, dag: "DAG | None" = None, task_group: "TaskGroup | None" = None) -> str:
    group = task_group or current_group(dag or current_dag())
    return group.dag.taken_ids.free_label(group.child_id(""), task_id) if group else task_id


def running_module() -> str:
    """Returns the path of the file whose top level is running."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_code.co_filename


def user_location() -> Location:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(OUR_FOLDER):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


class DefinitionError(Exception):
    """Wraps an error that shows only in the finished DAG, with the line that caused it."""

    def __init__(self, error: Exception, where: Location | None) -> None:
        super().__init__(str(error))
        self.error = error
        self.where = where
