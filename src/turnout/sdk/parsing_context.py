"""get_parsing_context(), with which a file that generates many DAGs asks which of them it may leave out."""

from typing import NamedTuple


class AirflowParsingContext(NamedTuple):
    dag_id: str | None
    task_id: str | None


def get_parsing_context() -> AirflowParsingContext:
    """One import of a file serves all its DAGs and tasks, so none may be left out."""
    return AirflowParsingContext(None, None)
