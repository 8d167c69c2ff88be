"""`task_state_store`: values that a task instance keeps across its tries. A retry clears XComs, but not these."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from turnout.core.states import TaskKey
from turnout.core.task_requests import GetTaskState, SetTaskState
from turnout.sdk.runtime import client
from turnout.sdk.runtime.serialization import decode
from turnout.sdk.runtime.xcom_limits import checked_key, stored_form

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance

NEVER_EXPIRE = timedelta.max


class TaskStateStore:
    def __init__(self, ti: "TaskInstance") -> None:
        self._owner = ti.dag_id, ti.run_id, TaskKey(ti.task_id, ti.map_index)

    def get(self, key: str, default: Any = None) -> Any:
        stored = client.request(GetTaskState(*self._owner, checked_key(key)), str | None)
        return default if stored is None else decode(stored)

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        """With no `retention`, the value is kept for as long as its run."""
        if value is None:
            raise ValueError(f"The value of {key!r} cannot be None. Use delete().")
        expires_at = None if retention is None else time.time() + retention.total_seconds()
        client.send(SetTaskState(*self._owner, checked_key(key), stored_form(value), expires_at))

    def delete(self, key: str) -> None:
        client.send(SetTaskState(*self._owner, checked_key(key), None))

    def clear(self) -> None:
        client.send(SetTaskState(*self._owner, None, None))
