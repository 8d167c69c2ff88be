"""get_parsing_context(), with which a file that generates many DAGs asks which of them it may leave out."""

from typing import NamedTuple


class AirflowParsingContext(NamedTuple):
    dag_id: str | None
    task_id: str | None


_current = AirflowParsingContext(None, None)


def get_parsing_context() -> AirflowParsingContext:
    """Names a DAG and a task only in the process of a try."""
    return _current


def set_for_try(dag_id: str | None, task_id: str | None) -> None:
    global _current
    _current = AirflowParsingContext(dag_id, task_id)
