"""The path of a try's log, relative to the logs folder."""

import re

from turnout.core.states import UNMAPPED, TaskKey

_UNSAFE = re.compile(r"[^\w.:+~-]")
# File systems allow 255 bytes for a name.
_LONGEST = 200


def run_folder(dag_id: str, run_id: str) -> str:
    return f"dag_id={_safe(dag_id)}/run_id={_safe(run_id)}"


def log_name(dag_id: str, run_id: str, key: TaskKey | None, try_number: int) -> str:
    """With no key, the log of the run's own callbacks.

    The folders are Airflow's. The file's name is not, so a shared folder never mixes the two programs' logs.
    """
    if key is None:
        return f"{run_folder(dag_id, run_id)}/callbacks.log"
    index = "" if key.map_index == UNMAPPED else f"/map_index={key.map_index}"
    return f"{run_folder(dag_id, run_id)}/task_id={_safe(key.task_id)}{index}/try={try_number}.log"


def _safe(identifier: str) -> str:
    """Escapes slashes and the like. An id always follows a prefix such as `run_id=`, so `..` is harmless."""
    escaped = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", identifier)
    if len(encoded := escaped.encode()) <= _LONGEST:
        return escaped
    import hashlib

    return f"{encoded[:_LONGEST].decode(errors='ignore')}%{hashlib.sha256(encoded).hexdigest()[:16]}"
