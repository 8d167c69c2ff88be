"""Finding a Variable or a connection as a task would, in the interpreter that has the team's backends and hooks."""

from typing import Literal

import msgspec

from turnout import dag_sources
from turnout.core.records import DagFile
from turnout.operations import answers
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import LookUp
from turnout.secrets.connections import ConnectionRecord


def variable(key: str) -> str | None:
    text: str | None = msgspec.convert(_ask("variable", key), str | None)
    return text


def connection(conn_id: str) -> ConnectionRecord:
    return msgspec.convert(_ask("connection", conn_id), ConnectionRecord)


def test_connection(conn_id: str) -> tuple[bool, str]:
    """Returns whether it works, and the hook's message with secrets masked."""
    return msgspec.convert(_ask("connection test", conn_id), tuple[bool, str])


def _ask(what: Literal["variable", "connection", "connection test"], name: str) -> object:
    # No DAG file is imported. This only names the source whose interpreter and modules are used.
    folder = str(dag_sources.default().root)
    work = LookUp(file=DagFile(folder, "", folder), what=what, name=name)
    with Workspace() as workspace:
        return answers.ask(workspace, work, f"looking up {name!r}", workspace.dag_processes.handle)
