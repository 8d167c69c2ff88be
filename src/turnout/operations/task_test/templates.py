"""A task's template fields, rendered in another process, so that the caller imports no user code."""

import json

from turnout import settings
from turnout.core.topology import Topology
from turnout.operations import answers
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import TaskTest
from turnout.task_api.xcom_cache import XComCache

# The time allowed for rendering, on top of the timeout for importing the file.
_RENDER_SECONDS = 30


def rendered_fields(test: TaskTest) -> dict[str, object]:
    """Returns plain JSON values, with secrets masked. Whatever the user's code prints goes to standard error."""
    import_seconds = settings.number("core", "dagbag_import_timeout")
    seconds = import_seconds + _RENDER_SECONDS if import_seconds > 0 else 0
    with Workspace() as workspace:
        api = workspace.api.overriding(XComCache(workspace.db, test.run.id, Topology(test.graph)).handlers)
        answer = answers.ask(workspace, test, f"rendering {test.instance.key}", api.handle, seconds)
    fields: dict[str, object] = json.loads(answer)
    return fields
