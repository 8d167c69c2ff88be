"""The life of one process that works for a run: a try of a task, or a callback."""

import time
from functools import partial
from typing import TYPE_CHECKING

from turnout.core import events, questions, reasons
from turnout.core.events import Instance
from turnout.core.questions import Question
from turnout.runner.protocol import Answer, Report, RunCallback, RunTry, Upward
from turnout.scheduler.hosts import Host, reply
from turnout.scheduler.loop import Timer

if TYPE_CHECKING:
    from turnout.scheduler.active_run import ActiveRun

# How long later tasks wait for a callback. In Airflow they start a second late anyway, and DAGs come to rely on it.
_CALLBACK_HEAD_START = 5.0


class Hold:
    """A place in a run's queue of ready tasks. Those behind it wait until it is released."""

    is_released = False

    def release(self) -> None:
        self.is_released = True


class Job:
    def __init__(self, run: "ActiveRun", host: Host, work: RunTry | RunCallback, label: str) -> None:
        self._run = run
        self._services = run.services
        self._log = work.log
        self._timers: list[Timer] = []
        self._holds: list[Hold] = []
        self._was_stopped = False
        self.process = host.start(work, self._on_message, self._on_exit)
        run.jobs.add(self)
        self._services.loop.defer(partial(self._services.observer.log_opened, work.log, label))

    def stop(self) -> None:
        """A teardown must not begin while the work that it cleans up after is still dying."""
        self._was_stopped = True
        self._holds.append(self._run.hold())
        self.process.terminate(self._services.cleanup_seconds)

    def _calling_back(self, hold: Hold) -> None:
        self._holds.append(hold)
        self._timers.append(self._services.loop.call_later(_CALLBACK_HEAD_START, hold.release))
        self._timers.append(self._services.loop.call_later(self._services.callback_seconds, self.process.kill))

    def _on_message(self, message: Upward) -> None:
        reply(self.process, self._answer, message)

    def _answer(self, question: Question) -> object:
        record = self._run.record
        match question:
            case questions.PushXCom(task, key, value):
                self._services.journal.push_xcom(record.id, task, key, value, time.time())
                return None
            case questions.PullItem(task_id, position):
                return self._run.outputs.items(task_id)[position]
            case questions.CountItems(task_id):
                return len(self._run.outputs.items(task_id))
        return self._services.answer(question)

    def _on_exit(self, status: int | None) -> None:
        for timer in self._timers:
            timer.cancel()
        for hold in self._holds:
            hold.release()
        if self._was_stopped:
            self.process.kill()
        self._run.jobs.remove(self)
        self._services.loop.defer(partial(self._services.observer.log_closed, self._log))


class Callback(Job):
    def __init__(self, run: "ActiveRun", host: Host, work: RunCallback, hold: Hold) -> None:
        super().__init__(run, host, work, str(work.instance.key) if work.instance else run.record.dag_id)
        self._calling_back(hold)


class Try(Job):
    def __init__(self, run: "ActiveRun", host: Host, instance: Instance) -> None:
        log = run.services.log_path(run.record, instance.key, instance.try_number)
        work = RunTry(run=run.record, instance=instance, log=log, inputs=run.outputs.above(instance.task_id))
        super().__init__(run, host, work, str(instance.key))
        self._instance = instance
        self._launch = instance.launch
        self._has_reported = False
        self._overran: reasons.Overran | None = None
        self._backstop: Timer | None = None
        if timeout := run.core.topology.tasks[instance.task_id].timeout:
            # The task's own alarm comes first. This is for code that ignores it.
            importing = self._services.import_seconds if host.loaded and host.loaded.unforkable else 0
            late = timeout + importing + self._services.cleanup_seconds
            self._backstop = self._services.loop.call_later(late, partial(self._overrun, timeout))

    def _overrun(self, timeout: float) -> None:
        self._overran = reasons.Overran(timeout)
        self.process.kill()

    def _on_message(self, message: Upward) -> None:
        if not isinstance(message, Report):
            return super()._on_message(message)
        self._has_reported = True
        for key, value in message.xcoms.items():
            self._answer(questions.PushXCom(self._instance.key, key, value))
        if message.lingers:
            self._was_stopped |= message.was_cut_short
            self._calling_back(self._run.hold())
        if isinstance(message.outcome, events.Succeeded):
            self._run.outputs.remember(self._instance.key, message.xcoms)
        self._end(message.outcome)
        return self.process.send(Answer(self._instance.state)) if message.lingers else None

    def _on_exit(self, status: int | None) -> None:
        if not self._has_reported:
            # Its children must not work on beside the next try.
            self._was_stopped = True
            self._end(events.Failed(self._overran or reasons.Died(status)), unreported=True)
        super()._on_exit(status)

    def _end(self, outcome: events.Outcome, *, unreported: bool = False) -> None:
        if self._backstop:
            self._backstop.cancel()
        self._run.end_try(events.Ended(self._instance.key, self._launch, outcome), unreported=unreported)
