"""get_parsing_context(), with which a file that generates many DAGs asks which of them it may leave out."""

from typing import NamedTuple


class AirflowParsingContext(NamedTuple):
    dag_id: str | None
    task_id: str | None


def get_parsing_context() -> AirflowParsingContext:
    """Names no DAG or task, since one import of a file serves all of them and none may be left out."""
    return AirflowParsingContext(None, None)
