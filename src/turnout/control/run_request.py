"""What a user may set for a new run, and how it is parsed and checked."""

import json
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.task_links import TaskOfRun

_LONGEST_RUN_ID = 250
_RESERVED_FOR = {
    "scheduled": "the schedule",
    "backfill": "a backfill",
    "asset_triggered": "an asset",
    "dataset_triggered": "a dataset",
}


class RunRequest(NamedTuple):
    conf: dict[str, Any] | None = None
    logical_date: datetime | None = None
    run_id: str | None = None
    triggered_by: str = "cli"
    keeps_microseconds: bool = False
    run_after: datetime | None = None
    note: str | None = None
    # By default, whoever runs this process.
    user: str | None = None
    conf_secrets: tuple[str, ...] | None = None
    source: TaskOfRun | None = None


def parse_conf(text: str) -> dict[str, Any]:
    def refuse(problem: str) -> NoReturn:
        raise UserError(
            f"""{problem}. Give a JSON object, such as {{"key": "value"}}. In a shell, put it in single quotes."""
        )

    try:
        conf = json.loads(text, parse_constant=lambda word: refuse(f"{word} is not JSON"))
    except (ValueError, RecursionError) as error:
        refuse(f"It is not valid JSON ({error})")
    return conf if isinstance(conf, dict) else refuse("It is JSON, but not an object")


def parse_date(text: str) -> datetime:
    try:
        date = datetime.fromisoformat(text.strip())
        return (date if date.tzinfo else date.replace(tzinfo=settings.timezone())).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date. Write it as 2026-02-14, or 2026-02-14T14:02:00+00:00.") from None


def refuse_reserved_id(run_id: str) -> None:
    """A manual run with such an id would keep the run that wants it from ever being made."""
    kind, separator, _ = run_id.partition("__")
    if separator and kind in _RESERVED_FOR:
        raise UserError(
            f"{run_id[:_LONGEST_RUN_ID]!r} cannot be the id of a manual run: ids that begin with {kind}__ are for the "
            f"runs that {_RESERVED_FOR[kind]} starts. Give another, such as manual__{run_id[:_LONGEST_RUN_ID]}."
        )


def check_run_id(run_id: str) -> str:
    pattern = settings.text("scheduler", "allowed_run_id_pattern")
    if not run_id or len(run_id) > _LONGEST_RUN_ID or run_id != run_id.strip() or not re.match(pattern, run_id):
        raise UserError(
            f"{run_id[:_LONGEST_RUN_ID]!r} cannot be a run id. It must have 1 to {_LONGEST_RUN_ID} characters, "
            f"and match [scheduler] allowed_run_id_pattern, which is {pattern}"
        )
    return run_id
