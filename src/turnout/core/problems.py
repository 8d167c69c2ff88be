"""What is holding a DAG up, apart from its limits and its own tasks."""

from typing import Literal, NamedTuple


class Problem(NamedTuple):
    """`message` says what is wrong. It stays the same for as long as the problem does."""

    dag_id: str
    kind: Literal["source", "import", "schedule", "trigger", "callback", "queue", "hook", "logs"]
    message: str
