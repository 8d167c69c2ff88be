"""A task's template fields, rendered in another process, so that the caller imports no user code."""

import subprocess
import sys

import msgspec
from msgspec import Struct

from turnout import settings
from turnout.core.errors import UserError, process_ending
from turnout.operations.task_test.plan import TaskTest

# The time allowed for rendering, on top of the timeout for importing the file.
_RENDER_SECONDS = 30


class Rendered(Struct, frozen=True):
    fields: dict[str, object]
    error: str | None = None


def rendered_fields(task_test: TaskTest) -> dict[str, object]:
    """Returns plain JSON values, with secrets masked. Whatever the user's code prints goes to standard error."""
    import_seconds = settings.number("core", "dagbag_import_timeout")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "turnout.operations.task_test.run"],
            input=msgspec.msgpack.encode(task_test),
            stdout=subprocess.PIPE,
            timeout=import_seconds + _RENDER_SECONDS if import_seconds > 0 else None,
        )
    except subprocess.TimeoutExpired as late:
        raise UserError(f"{task_test.instance.key} was still being rendered after {late.timeout:g} s.") from None
    if done.returncode or not done.stdout:
        raise UserError(f"The process that was rendering {task_test.instance.key} {process_ending(done.returncode)}.")
    rendered = msgspec.json.decode(done.stdout, type=Rendered)
    if rendered.error:
        raise UserError(rendered.error)
    return rendered.fields
