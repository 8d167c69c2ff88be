"""A task's template fields, as plain JSON values with secrets masked."""

import json
from collections.abc import Callable

from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.task_requests import ApiRequest
from turnout.runner.forking.children import flush_streams
from turnout.runner.ipc.protocol import Answered, TaskTest
from turnout.runner.task_test.sandbox import Sandbox
from turnout.runner.task_test.set_up import runner_for
from turnout.secrets import masked_values, masking


def render(test: TaskTest, send: Callable[[ApiRequest], object]) -> Answered:
    defaults = {name: values.plain(param.default) for name, param in test.graph.params.items() if param.default}
    masked_values.mask_from_now([defaults, json.loads(test.run.conf), json.loads(test.params)])
    try:
        fields = runner_for(test, Sandbox(test, send, masks_xcoms=True)).render()
        # JSON text, since MessagePack has no room for a very large integer.
        return Answered(json.dumps(masked_values.hidden({name: _plain(value) for name, value in fields.items()})))
    except UserError as error:
        return Answered(error=masking.masked(str(error)))
    finally:
        flush_streams()


def _plain(value: object) -> object:
    """Converts a value to plain JSON, with text for what JSON cannot hold."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode(errors="replace"))
    except (TypeError, ValueError):
        return repr(value)
