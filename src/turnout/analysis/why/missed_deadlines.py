"""Sentences about deadlines."""

from collections.abc import Iterable

from turnout.analysis.why.reader import PLAIN, Reader
from turnout.core.deadlines import DeadlineTimer, MissedDeadline
from turnout.core.errors import listing


def sentences(missed: Iterable[MissedDeadline], reader: Reader = PLAIN) -> list[str]:
    """Tasks that were due at one time share a sentence."""
    alike: dict[tuple[float, int | None], list[MissedDeadline]] = {}
    for each in missed:
        alike.setdefault((each.due_at, each.alert), []).append(each)
    return list(dict.fromkeys(_sentence(group, reader) for group in alike.values()))


def no_time(timer: DeadlineTimer) -> str:
    return f"DeadlineAlert number {(timer.alert or 0) + 1} is not checked, since {str(timer.error).rstrip('.')}."


def _sentence(group: list[MissedDeadline], reader: Reader) -> str:
    first, due = group[0], reader.time(group[0].due_at)
    if first.task_id is None:
        return f"The run missed its deadline{f' {first.name!r}' if first.name else ''}, which was {due}."
    names = listing([str(each.task_id) for each in group[:4]], len(group))
    return f"{names} missed {'its' if len(group) == 1 else 'their'} sla, which was {due}."
