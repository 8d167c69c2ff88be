"""What has failed, and what has been late, in a period. The cause that occurred last comes first."""

from typing import NamedTuple

from turnout.analysis import summary
from turnout.analysis.wording import brief, place
from turnout.core import reasons
from turnout.core.states import TaskKey
from turnout.operations.overview.causes import Case, Cause, Causes
from turnout.store.across import outcomes
from turnout.store.across.outcomes import Failure
from turnout.store.db.database import Database

MOST_READ = 5000


class Found(NamedTuple):
    causes: list[Cause]
    # If there were too many to read, the time before which some are left out.
    cut_at: float | None


def failures(db: Database, since: float, until: float) -> Found:
    """A failed run is listed only if none of its tasks explains it, as after a dagrun_timeout."""
    of_tasks, of_runs = (find(db, since, until, MOST_READ) for find in (outcomes.failed_tasks, outcomes.failed_runs))
    cut_at = max((found[-1].at for found in (of_tasks, of_runs) if len(found) == MOST_READ), default=None)
    # A task that was only stopped with its run has no cause of its own.
    of_tasks = [each for each in of_tasks if not isinstance(each.reason, reasons.Halt)]
    explained = {each.run for each in of_tasks}
    of_runs = [each for each in of_runs if each.run not in explained or _is_stop(each)]
    causes = Causes()
    for failure in sorted([*of_tasks, *of_runs], key=lambda each: -each.at):
        if cut_at is None or failure.at >= cut_at:
            _add(causes, failure)
    return Found(list(causes.values()), cut_at)


def missed_deadlines(db: Database, since: float, until: float) -> Found:
    found, causes = outcomes.misses(db, since, until, MOST_READ), Causes()
    for dag_id, miss in found:
        if miss.task_id:
            title = f"The task {miss.task_id} missed its sla"
        else:
            title = f"The run missed its deadline {miss.name or ''}".strip()
        delay = miss.recorded_at - miss.due_at
        text = f"It was noticed {summary.duration(delay)} later." if delay > 60 else ""
        case = Case(dag_id, miss.run, TaskKey(miss.task_id) if miss.task_id else None, miss.due_at, text=text)
        causes.of(title, title, "run").cases.append(case)
    return Found(list(causes.values()), found[-1][1].recorded_at if len(found) == MOST_READ else None)


def _is_stop(failure: Failure) -> bool:
    return isinstance(failure.reason, reasons.Halt) and not isinstance(failure.reason, reasons.FailedFast)


def _add(causes: Causes, failure: Failure) -> None:
    run, dag_id, at, reason, task_id, map_index = failure
    text, noun = "", "task" if task_id else "run"
    if isinstance(reason, reasons.Raised):
        # With no line of the user's code in the traceback, as for a BashOperator, the place is the task.
        where = f"at {place(reason.where)}" if reason.where else f"in {task_id}"
        cause = causes.of((reason.exception, reason.where or task_id), f"{reason.exception} {where}", noun)
        text = reason.message.strip().partition("\n")[0]
    else:
        title = f"The {noun} failed because {brief(reason)}" if reason else f"The {noun} failed"
        cause = causes.of(title, title, noun)
    cause.cases.append(Case(dag_id, run, TaskKey(task_id, map_index) if task_id else None, at, text=text))
