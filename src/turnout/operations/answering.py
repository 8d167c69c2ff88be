"""Answers to user code's questions, for whoever has no run in memory."""

import time

from turnout.core import events, questions, reasons
from turnout.core.errors import Refusal
from turnout.core.questions import Question, Triggered, TriggerRun
from turnout.core.records import SCHEDULER
from turnout.core.states import TaskKey, TaskState
from turnout.core.topology import Topology
from turnout.operations import new_runs, revising
from turnout.scheduler import owners
from turnout.scheduler.outputs import Outputs
from turnout.store import answers, dags, runs, versions
from turnout.store.database import Database
from turnout.store.journal import Journal
from turnout.store.versions import Version


def answer(db: Database, question: Question) -> object:
    if not isinstance(question, TriggerRun):
        return answers.answer(db, question)
    if not (dag := dags.get(db, question.dag_id)):
        raise Refusal(f"There is no DAG {question.dag_id!r}.")
    triggered = trigger_run(db, versions.load(db, dag.version_id), question)
    owners.wake(SCHEDULER)
    return triggered


def trigger_run(db: Database, version: Version, question: TriggerRun) -> Triggered:
    with db.transaction():
        same_date = runs.find(db, question.dag_id, at=question.logical_date, limit=1)
        if not (earlier := runs.get(db, question.dag_id, question.run_id) or next(iter(same_date), None)):
            return Triggered(new_runs.create_for_task(db, version, question).run_id)
        if question.reset:
            runs.update(db, earlier, conf=question.conf)
    if question.reset:
        # The asker may be the run's own scheduler, which must not wait for itself.
        everything = {TaskKey(instance.task_id) for instance in runs.instances(db, earlier.id)}
        revising.submit(db, earlier, events.Clear(tuple(everything)), wait=False)
    return Triggered(earlier.run_id, existed=True)


class JobAnswers:
    """For one launch of a task or, with no key, for a callback of the run."""

    def __init__(self, db: Database, run: int, key: TaskKey | None = None, launch: int = 0) -> None:
        self._db = db
        self._run = run
        self._key = key
        self._launch = launch
        self._outputs: Outputs | None = None
        self._instance = runs.instance(db, run, key) if key else None

    def answer(self, question: Question) -> object:
        match question:
            case questions.PushXCom():
                self._push(question)
                return None
            case questions.PullItem() | questions.CountItems():
                if not self._outputs:
                    if not (record := runs.by_id(self._db, self._run)):
                        raise Refusal("The run has been deleted.")
                    topology = Topology(versions.load(self._db, record.version_id).graph)
                    self._outputs = Outputs(self._db, self._run, topology)
                return self._outputs.answer(question)
        return answer(self._db, question)

    def state_after(self, outcome: events.Outcome) -> TaskState:
        """The state that the task's callback is for, whether or not the run's owner has come to it yet."""
        now = runs.instance(self._db, self._run, self._key) if self._key else None
        if not now or not self._instance or now.started_at is None:
            return TaskState.PENDING
        if isinstance(now.reason, reasons.Halt | reasons.Marked):
            return now.state
        match outcome:
            case events.Succeeded():
                return TaskState.SUCCESS
            case events.Skipped():
                return TaskState.SKIPPED
            case events.Failed(_, may_retry):
                tried = self._instance.try_number - (self._instance.launch > self._launch)
                return TaskState.UP_FOR_RETRY if may_retry and tried <= now.max_tries else TaskState.FAILED
        return TaskState.DEFERRED

    def _push(self, question: questions.PushXCom) -> None:
        with self._db.transaction():
            now = runs.instance(self._db, self._run, question.task)
            if now and (not self._key or (now.launch == self._launch and now.started_at is not None)):
                journal = Journal(self._db)
                journal.push_xcom(self._run, question.task, question.key, question.value, time.time())
                journal.commit()
