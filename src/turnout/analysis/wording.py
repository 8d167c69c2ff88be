"""A stored reason, in a few words."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime

from turnout import settings
from turnout.core import reasons
from turnout.core.approvals.questions import quoted
from turnout.core.errors import listing, process_ending
from turnout.core.gates import Purpose
from turnout.core.graph import Location
from turnout.core.reasons import Reason, UpstreamStates
from turnout.core.rules import RULES
from turnout.core.states import TaskState
from turnout.core.task_links import OtherRuns, TaskOfRun

# The verb for each state, in the singular and the plural.
_DID = {
    TaskState.PENDING: ("has not finished", "have not finished"),
    TaskState.SCHEDULED: ("is waiting to start", "are waiting to start"),
    TaskState.QUEUED: ("is queued", "are queued"),
    TaskState.RUNNING: ("is running", "are running"),
    TaskState.UP_FOR_RETRY: ("is waiting to be retried", "are waiting to be retried"),
    TaskState.UP_FOR_RESCHEDULE: ("is waiting to poke again", "are waiting to poke again"),
    TaskState.DEFERRED: ("is deferred", "are deferred"),
    TaskState.AWAITING_INPUT: ("is waiting for a person", "are waiting for a person"),
    TaskState.SUCCESS: ("succeeded", "succeeded"),
    TaskState.FAILED: ("failed", "failed"),
    TaskState.SKIPPED: ("was skipped", "were skipped"),
    TaskState.UPSTREAM_FAILED: ("was stopped by a failure upstream", "were stopped by a failure upstream"),
    TaskState.REMOVED: ("was removed", "were removed"),
}
_WAIT_OVER = {
    "retry_delay": "its retry delay has passed",
    "next_poke": "its next poke is due",
    "trigger": "its trigger fired",
    "timeout": "its trigger timed out",
    "restart": "the scheduler stopped before it could start it",
    "version": "the run moved to a version that gives it other upstream tasks",
}
_STARTERS = {
    "cli": "a command",
    "ui": "a user of the web pages",
    "rest_api": "a call of the REST API",
    "test": "a test",
    "timetable": "its schedule",
    "asset": "updates of assets",
    "operator": "a task of another run",
    "backfill": "a backfill",
}
_LONGEST_MESSAGE = 400


def brief(reason: Reason, write_date: Callable[[float], str] | None = None) -> str:
    """A clause that completes "... because"."""
    match reason:
        case reasons.Ruled():
            return _ruled(reason)
        case reasons.SkippedBy(decider, "skip"):
            return f"{decider} skipped it"
        case reasons.SkippedBy(decider, "approval"):
            return f"the approval {decider} was rejected"
        case reasons.Decided("approval", _, skips):
            return f"it was rejected, and skipped {listing(skips) or 'nothing'}"
        case reasons.SkippedBy(decider, how, returned):
            return f"the {how.replace('_', ' ')} {decider} returned {returned}"
        case reasons.Decided(how, returned, skips):
            skipped = f"skipped {listing(skips) or 'nothing'}"
            return f"it {skipped}" if how == "skip" else f"it returned {returned}, and {skipped}"
        case reasons.SkippedItself(message, where):
            return f"it skipped itself{_at(where)}{_said(message)}"
        case reasons.Raised(exception, message, where):
            return f"it raised {exception}{_at(where)}{_said(message)}"
        case reasons.Died(status):
            return f"its process {process_ending(status)}"
        case reasons.NotClaimed(queue, seconds, has_workers):
            cause = "all its workers were busy" if has_workers else "it has no worker"
            return f"it waited {seconds:g} s in the queue {queue}, by [scheduler] task_queued_timeout: {cause}"
        case reasons.Overran(seconds):
            return f"it ignored its execution_timeout of {seconds:g} s, and was killed"
        case reasons.TimedOut(seconds, None):
            return f"it passed its total_timeout of {seconds:g} s"
        case reasons.TimedOut(seconds, group):
            return f"its group {group} passed its timeout of {seconds:g} s"
        case reasons.GroupRetried(group, try_number, tries, culprit):
            return f"{culprit} failed, so the group {group} starts again, for try {try_number} of {tries}"
        case reasons.Lost(worker) if worker:
            return f"it was interrupted: its worker {worker} died, or lost touch with the database"
        case reasons.Lost():
            return "it was interrupted: its process died while no scheduler was running"
        case reasons.NothingToMap(sources):
            return f"{listing(sources) or 'its list'} gave no items to map over"
        case reasons.TooLongToMap(length, limit):
            return f"it would expand into {length:,} tasks, and [core] max_map_length is {limit:,}"
        case reasons.Interrupted(signal):
            return f"the run was interrupted by {'Ctrl-C' if signal == 'SIGINT' else signal}"
        case reasons.RunTimedOut(seconds):
            return f"the run passed its dagrun_timeout of {seconds:g} s"
        case reasons.FailedFast(culprit):
            return f"{culprit} failed, and the DAG has fail_fast"
        case reasons.Unloadable(error):
            return f"its DAG could not be loaded{_said(error)}"
        case reasons.RunMarkedFailed(user):
            return f"{user or 'a user'} marked the run as failed"
        case reasons.BackfillCancelled(backfill_id, user):
            return f"{user or 'a user'} cancelled the backfill {backfill_id}"
        case reasons.Stopping(reasons.Marked(user), _, fails):
            ending = "failed" if fails else "a success"
            return f"{user or 'a user'} marked the run as {ending}, and it ends when its teardowns have"
        case reasons.Stopping(cause):
            return f"{brief(cause)}, and it ends when its teardowns have"
        case reasons.GaveWay(run_id):
            return f"it depends on the run before, {run_id}, which needed its place under max_active_runs"
        case reasons.AwaitsBackfill(backfill_id):
            return f"the backfill {backfill_id} will clear it when its turn comes"
        case reasons.Removed(was):
            return f"the run went on with a version of its DAG that lacks it. Until then its state was {was}"
        case reasons.LeavesEnded():
            return _leaves_ended(reason)
        case reasons.WaitOver(waited_for):
            return _WAIT_OVER[waited_for]
        case reasons.WaitingOnTrigger(awaits=OtherRuns() as other) | reasons.Rescheduled(OtherRuns() as other):
            return f"it waits for {_awaited(other, write_date or clock)}"
        case reasons.WaitingOnTrigger(trigger):
            return f"it waits for {trigger.replace(':', '.').rpartition('.')[2]} to fire"
        case reasons.Rescheduled():
            return "its condition is not yet met"
        case reasons.Asked(subject):
            return f'it asks "{subject}"'
        case reasons.Responded(None, chosen):
            return "nobody had answered in time" + (f", so it took the default {quoted(chosen)}" if chosen else "")
        case reasons.Responded(user, chosen, params_shown):
            return f"{user} answered {quoted(chosen)}" + (f", with {params_shown}" if params_shown else "")
        case reasons.Triggered(source=TaskOfRun(dag_id, run_id, task)):
            return f"it was started by {task}, in the run {run_id} of {dag_id}"
        case reasons.Triggered(assets=assets, asset_count=count) if assets:
            return f"it was started by {'updates' if count > 1 else 'an update'} of {listing(assets, count)}"
        case reasons.Triggered(by):
            return f"it was started by {_STARTERS.get(by, by)}"
        case reasons.Cleared(user):
            return f"{user or 'a user'} cleared it"
        case reasons.Marked(user):
            return f"{user or 'a user'} marked it so"
        case reasons.FromAirflow():
            return "Airflow recorded it so, and keeps no reason"
        case reasons.Queued(queue):
            return f"it was sent to the queue {queue}"
        case reasons.Started(worker):
            return f"it was started on the worker {worker}" if worker else "it was started"
        case reasons.Completed():
            return "it ran to its end"
        case reasons.NothingToDo():
            return "it has nothing to do"


def needs(reason: reasons.Ruled) -> str:
    """Says what the rule needs, without the upstream states."""
    only = names(reason.witnesses[0]) if reason.total == 1 and reason.witnesses else None
    match reason.purpose:
        case Purpose.SETUPS_OF_WORK:
            return f"it needs its {f'setup {only}' if only else 'setups'} to succeed"
        case Purpose.SETUPS_OF_TEARDOWN:
            return f"as a teardown it needs {f'its setup {only}' if only else 'one of its setups'} to succeed"
        case Purpose.WORK_OF_TEARDOWN:
            return f"as a teardown it waits for {only or 'all the work since its setup'}"
        case Purpose.MAP_SOURCES:
            return f"it is mapped over the output of {only or f'{reason.total:,} tasks'}"
        case Purpose.RETRIED_GROUP:
            return "it comes after a group with retries, and waits for that group's last try to end"
        case Purpose.OPTIONAL:
            return f"it waits for {f'{only}, which is optional' if only else 'its optional upstream tasks'}"
    every = "both" if reason.total == 2 else f"all {reason.total:,}"
    wanted = RULES[reason.rule].needs.format(
        all=only or f"{every} upstream tasks",
        one=only or f"one of {reason.total:,} upstream tasks",
        many="its upstream tasks",
    )
    return f"its rule {reason.rule} needs {wanted}"


def names(witnesses: UpstreamStates) -> str:
    return listing([str(key) for key in witnesses.first], witnesses.count)


def did(state: TaskState, count: int = 1) -> str:
    return _DID[state][count > 1]


def place(where: Location) -> str:
    return f"{os.path.basename(where.file)}:{where.line}"


def clock(timestamp: float) -> str:
    """In the time zone of the pages, and in a form that commands accept."""
    return datetime.fromtimestamp(timestamp, settings.timezone()).isoformat()


def awaited_part(other: OtherRuns) -> str:
    """The tasks that are awaited within each run. It is empty if the run itself is."""
    return f"the task group {other.group}" if other.group else listing(other.task_ids)


def _awaited(other: OtherRuns, write_date: Callable[[float], str]) -> str:
    if other.run_id:
        return f"the run {other.run_id} of {other.dag_id}"
    runs = f"{'runs' if len(other.dates) > 1 else 'a run'} of {other.dag_id}"
    at = listing([write_date(date) for date in other.dates[:2]], len(other.dates), most=2)
    return " in ".join(filter(None, [awaited_part(other), f"{runs} at {at}"]))


def _facts(witnesses: Sequence[UpstreamStates]) -> str:
    return ", and ".join(f"{names(each)} {did(each.state, each.count)}" for each in witnesses)


def _ruled(reason: reasons.Ruled) -> str:
    if not reason.total:
        return "it has no upstream tasks"
    if RULES[reason.rule].least > reason.total and all(each.state is TaskState.SUCCESS for each in reason.witnesses):
        return f"{needs(reason)}, and it has only {reason.total:,}"
    return needs(reason) + (f", and {_facts(reason.witnesses)}" if reason.witnesses else "")


def _leaves_ended(reason: reasons.LeavesEnded) -> str:
    if reason.failed_leaves:
        return f"its last tasks decide its state, and {_facts(reason.failed_leaves)}"
    if reason.failed:
        return f"{_facts([reason.failed])}: only a run's last tasks decide its state"
    return "no task failed"


def _at(where: Location | None) -> str:
    return f" at {place(where)}" if where else ""


def _said(message: str) -> str:
    line = message.strip().partition("\n")[0].removesuffix(".")
    line = line if len(line) <= _LONGEST_MESSAGE else f"{line[:_LONGEST_MESSAGE]}..."
    return f": {line}" if line else ""
