"""Answers to user code's questions, for whoever has no run in memory."""

import time

from turnout.control import create_run, owners, subdags, submit
from turnout.core import events, reasons, task_requests
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import SCHEDULER
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskKey, TaskState
from turnout.core.task_requests import ApiRequest, RunSubDag, TriggeredRun, TriggerRun
from turnout.executors.local import SIBLING_HEAD_START
from turnout.operations.sessions import handlers as session_answers
from turnout.store import answers, dags, runs, versions, xcoms
from turnout.store.db.database import Database
from turnout.store.versions import Version
from turnout.task_api.xcom_cache import XComCache


def answer(db: Database, question: ApiRequest) -> object:
    if isinstance(question, task_requests.SessionRequest):
        return session_answers.handle(db, question)
    if not isinstance(question, TriggerRun | RunSubDag):
        return answers.answer(db, question)
    if not (dag := dags.get(db, question.dag_id)):
        raise UserError(f"There is no DAG {question.dag_id!r}.")
    triggered = trigger_run(db, versions.load(db, dag.version_id), question)
    owners.wake(SCHEDULER)
    return triggered


def trigger_run(db: Database, version: Version, question: TriggerRun | RunSubDag) -> TriggeredRun:
    if isinstance(question, RunSubDag):
        return subdags.run(db, version, question)
    with db.transaction():
        same_date = runs.find(db, question.dag_id, at=question.logical_date, limit=1)
        if not (earlier := runs.get(db, question.dag_id, question.run_id) or next(iter(same_date), None)):
            return TriggeredRun(create_run.create_for_task(db, version, question).run_id)
        if question.reset:
            runs.update(db, earlier, conf=question.conf)
    if question.reset:
        # The asker may be the run's own scheduler, which must not wait for itself.
        everything = {TaskKey(instance.task_id) for instance in runs.instances(db, earlier.id)}
        submit.submit(db, earlier, events.Clear(tuple(everything)), wait=False)
    return TriggeredRun(earlier.run_id, existed=True)


class JobAnswers:
    """For one launch of a task, as it stood when it began, or with no task, for a callback of the run."""

    EARLY_POLL_SECONDS = 0.02

    def __init__(self, db: Database, run: int, task: TaskInstanceRecord | None, outputs: XComCache) -> None:
        self._db = db
        self._run = run
        self._task = task
        self._outputs = outputs
        self._patient_until = time.monotonic() + SIBLING_HEAD_START

    def answer(self, question: ApiRequest) -> object:
        match question:
            case task_requests.PushXCom():
                self._push(question)
                return None
            case task_requests.PullItem() | task_requests.CountItems():
                return self._outputs.answer(question)
            case task_requests.ListTasks(dag_id, run_id, task_ids):
                if (run := runs.get(self._db, dag_id, run_id)) and run.id == self._run:
                    return list(map(self._as_it_knows_itself, runs.instances(self._db, run.id, task_ids)))
        return answer(self._db, question)

    def is_early(self, question: object) -> bool:
        """Whether a task that has only just started asks for what an upstream task is about to give."""
        if (
            not isinstance(question, task_requests.PullXComs)
            or not self._task
            or time.monotonic() > self._patient_until
        ):
            return False
        spec = self._outputs.topology.tasks[self._task.task_id]
        asked = set(question.task_ids or ()) & set(spec.upstream)
        # Any other task starts only once all above it have ended.
        may_overtake = spec.expansion is not None or spec.rule is not TriggerRule.ALL_SUCCESS
        return may_overtake and bool(asked) and runs.any_launched(self._db, self._run, asked, question.map_indexes)

    def state_after(self, outcome: events.Outcome) -> TaskState:
        """The state that the task's callback is for, whether or not the run's owner has come to it yet."""
        now = runs.instance(self._db, self._run, self._task.key) if self._task else None
        if not now or not self._task or now.started_at is None:
            return TaskState.PENDING
        if isinstance(now.reason, reasons.Halt | reasons.Marked):
            return now.state
        match outcome:
            case events.Succeeded():
                return TaskState.SUCCESS
            case events.Skipped():
                return TaskState.SKIPPED
            case events.Failed(_, may_retry):
                has_retries = may_retry and self._task.try_number <= now.max_tries
                return TaskState.UP_FOR_RETRY if has_retries else TaskState.FAILED
        return TaskState.DEFERRED

    def _as_it_knows_itself(self, stored: TaskInstanceRecord) -> TaskInstanceRecord:
        """The run's owner may not have heard yet that a worker has begun this task."""
        return self._task if self._task and (stored.key, stored.state) == (self._task.key, TaskState.QUEUED) else stored

    def _push(self, question: task_requests.PushXCom) -> None:
        with self._db.transaction():
            now = runs.instance(self._db, self._run, question.task)
            if now and (not self._task or (now.launch == self._task.launch and now.started_at is not None)):
                xcoms.push(self._db, self._run, question, time.time())
