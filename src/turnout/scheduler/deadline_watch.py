"""Recording each deadline that is missed, and starting its callbacks.

The timers are in the database, and belong to no run's owner. Any scheduler may check one, and the first to do so
deletes it. A command such as `turnout run` checks those of its own runs.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from turnout import settings
from turnout.analysis.why import missed_deadlines
from turnout.control import run_deadlines
from turnout.core import deadlines
from turnout.core.deadlines import DeadlineTimer, MissedDeadline
from turnout.core.graph import Graph
from turnout.core.records import SCHEDULER, DagFile, RunRecord
from turnout.processes import requests
from turnout.processes.dag_process import DagProcess
from turnout.processes.loop import Timer
from turnout.runner.ipc.protocol import AskDeadlines, DeadlineTimes, RunCallback
from turnout.scheduler.callbacks import CallbackProcess
from turnout.scheduler.context import SchedulerContext
from turnout.store import runs, versions
from turnout.store.alerts import deadlines as stored_deadlines
from turnout.store.alerts import history, misses
from turnout.store.alerts.deadlines import RunDeadlines
from turnout.store.db.database import DatabaseUnavailable

# A file is imported this long before a deadline, so that the alert does not wait for that.
_IMPORT_AHEAD_SECONDS = 20.0
_MOST_RUNS_IN_A_TURN = 32
# These processes hold no slot, and count towards no limit of the DAG, so that an alert never delays a task.
_MOST_PROCESSES_OF_A_DAG = 8


class _Job(NamedTuple):
    """Work for the DAG's code: to give the times of a run's deadlines, or to call the callbacks of a missed one."""

    run: int
    asks_times: bool
    alert: int | None = None


class DeadlineWatch:
    def __init__(self, context: SchedulerContext) -> None:
        self._context, self._db = context, context.db
        self._owner = context.owner if context.is_foreground else SCHEDULER
        self._checks_slas = settings.flag("core", "check_slas")
        # A command reads no table until one of its runs has deadlines.
        self._is_on = self._must_read = not context.is_foreground
        self._timer: Timer | None = None
        self._most_ahead = max(1, settings.integer("turnout", "max_hosts"))
        self._imported_at: dict[int, float] = {}
        self._waiting: dict[tuple[str, DagFile], dict[_Job, None]] = {}
        # Those that wait, and the questions that have not been answered.
        self._known: set[_Job] = set()
        self._running: Counter[str] = Counter()
        self._callbacks: set[CallbackProcess] = set()
        # A command's runs that have ended, and may still have timers.
        self._ended_runs: set[int] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._running or self._ended_runs)

    def wake(self) -> None:
        self._must_read = self._is_on

    def follow(self, run: RunRecord, graph: Graph, *, is_new: bool) -> None:
        """For a run that this process has taken, or has moved to another version."""
        if graph.has_deadlines:
            self._is_on = self._must_read = True
            self._context.batch.include(partial(run_deadlines.follow, self._db, run, graph, self._owner, is_new=is_new))

    def abandon(self) -> None:
        self._is_on = self._must_read = False
        self._waiting.clear()
        self._ended_runs.clear()
        for each in self._callbacks:
            each.kill()

    def advance(self, ended_runs: list[int]) -> None:
        """Call it after a commit, so that the database has all that has ended in time."""
        if ended_runs and self._is_on and self._context.is_foreground:
            self._ended_runs.update(ended_runs)
            self.wake()
        try:
            if self._must_read:
                self._read()
            if self._waiting:
                self._start_jobs()
        except DatabaseUnavailable as error:
            self._context.on_trouble(f"{error} Deadlines are checked when it can.")
            self._must_read = False
            self._context.loop.call_later(requests.RETRY_SECONDS, self.wake)

    def _read(self) -> None:
        db, owner, now = self._db, self._owner, time.time()
        if (due := stored_deadlines.first_due(db, owner)) is not None and due <= now:
            self._check(now)
            due = stored_deadlines.first_due(db, owner)
        jobs = [_Job(run, False, alert) for run, alert in misses.awaiting_callbacks(db, owner)]
        jobs += [_Job(run, True) for run in stored_deadlines.runs_needing_code(db, owner)]
        file_of = cache(partial(versions.file_of, db))
        for job in jobs:
            if job not in self._known and (run := runs.by_id(db, job.run)):
                self._waiting.setdefault((run.dag_id, file_of(run.version_id)), {})[job] = None
                self._known.add(job)
        if self._ended_runs and (due is None or due > now):
            self._drop_those_ahead()
        self._set_timer(due if due is None else min(due, self._import_ahead(due, now)))
        self._must_read = False

    def _drop_those_ahead(self) -> None:
        """A command does not stay for the deadlines of a run that has ended, and nobody alerts after it has exited."""
        for run in [each for each in self._ended_runs if _Job(each, True) not in self._known]:
            with self._db.transaction():
                stored_deadlines.drop(self._db, self._owner, run)
            self._ended_runs.remove(run)

    def _import_ahead(self, due: float, now: float) -> float:
        """Returns when to do so again."""
        db, until = self._db, now + _IMPORT_AHEAD_SECONDS
        at_risk = stored_deadlines.versions_at_risk(db, self._owner, until, self._most_ahead) if due <= until else []
        self._imported_at = {each: at for each, at in self._imported_at.items() if at > now - _IMPORT_AHEAD_SECONDS / 4}
        for version_id in set(at_risk) - self._imported_at.keys():
            # This counts as a use, or the process might be closed as idle just before the deadline.
            self._context.dag_processes.get(versions.file_of(db, version_id)).used_at = time.monotonic()
            self._imported_at[version_id] = now
        following = stored_deadlines.first_due(db, self._owner, until)
        return due if following is None else following - _IMPORT_AHEAD_SECONDS

    def _set_timer(self, due: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if due is None else self._context.loop.call_at(due, self.wake)

    def _check(self, now: float) -> None:
        db, notes = self._db, []
        graph_of = cache(lambda version_id: versions.load(db, version_id).graph)
        with db.transaction():
            for stored in stored_deadlines.due(db, self._owner, now, _MOST_RUNS_IN_A_TURN):
                run = runs.by_id(db, stored.run)
                assert run is not None
                if missed := self._record(stored, run, graph_of(run.version_id), now):
                    notes += [f"{run.dag_id} {run.run_id}: {each}" for each in missed_deadlines.sentences(missed)]
        for note in notes:
            self._context.on_trouble(note)

    def _record(self, stored: RunDeadlines, run: RunRecord, graph: Graph, now: float) -> list[MissedDeadline]:
        db = self._db
        timers = tuple(each for each in stored.timers if each.alert is not None or self._checks_slas)
        instances = runs.instances(db, run.id) if any(each.alert is None for each in timers) else ()
        cleared_at = history.cleared_at(db, run.id)
        missed, left = deadlines.check(
            timers, graph, run, instances, now, not_before=stored.not_before, cleared_at=cleared_at
        )
        stored_deadlines.put(db, replace(stored, timers=left))
        return misses.add(db, run.id, missed, self._owner) if missed else []

    def _start_jobs(self) -> None:
        for (dag_id, file), jobs in list(self._waiting.items()):
            while jobs and self._running[dag_id] < _MOST_PROCESSES_OF_A_DAG:
                if not (dag_process := self._context.dag_processes.loaded(file)):
                    break
                job = next(iter(jobs))
                start = self._ask_times if job.asks_times else self._start_callbacks
                if start(job, dag_process, partial(self._job_ended, dag_id)):
                    self._running[dag_id] += 1
                else:
                    self._known.discard(job)
                    self.wake()
                del jobs[job]
                self._context.loop.wake_in(0)
                # This gives the process its work. Until then, a crash would lose a callback that has been claimed.
                self._context.batch.commit()
            if not jobs:
                del self._waiting[dag_id, file]

    def _job_ended(self, dag_id: str) -> None:
        self._running -= Counter([dag_id])

    def _start_callbacks(self, job: _Job, dag_process: DagProcess, on_end: Callable[[], object]) -> bool:
        """Returns False if another scheduler has been quicker."""
        context = self._context
        with self._db.transaction():
            run, missed = runs.by_id(self._db, job.run), misses.claim(self._db, self._owner, job.run, job.alert)
        self._known.discard(job)
        if not run or not missed:
            return False
        log = context.log_path(run, None, 0)

        def ended() -> None:
            self._callbacks.remove(process)
            context.batch.after_commit(partial(context.observer.log_closed, log))
            on_end()

        work = RunCallback(run=run, instance=None, log=log, cause="deadline", missed=tuple(missed))
        self._callbacks.add(process := CallbackProcess(context, dag_process, work, context.api.handle, ended))
        context.batch.after_commit(partial(context.observer.log_opened, log, run.dag_id))
        return True

    def _ask_times(self, job: _Job, dag_process: DagProcess, on_end: Callable[[], object]) -> bool:
        context, run, asked = self._context, runs.by_id(self._db, job.run), stored_deadlines.get(self._db, job.run)
        if not run or not asked or not (alerts := asked.alerts_needing_code):
            return False
        seconds = dag_process.start_up_seconds + context.local.limits.callback

        def answered(reply: DeadlineTimes | requests.NoReply) -> None:
            if isinstance(reply, requests.NoReply):
                fault = f"its process {reply.ending}" if reply.ending else f"it gave no answer within {seconds:g} s"
                reply = DeadlineTimes(tuple(DeadlineTimer(alert=each, error=fault) for each in alerts))
            for each in reply.timers:
                if each.error:
                    context.on_trouble(f"{run.dag_id} {run.run_id}: {missed_deadlines.no_time(each)}")
            context.batch.include(partial(self._store_times, asked, reply))
            self._known.discard(job)
            self.wake()
            on_end()

        start = partial(dag_process.start, AskDeadlines(run=run, alerts=alerts), context.batch)
        requests.call(start, context.api.handle, DeadlineTimes, seconds, answered)
        return True

    def _store_times(self, asked: RunDeadlines, reply: DeadlineTimes) -> None:
        if (stored := stored_deadlines.get(self._db, asked.run)) and stored.version_id == asked.version_id:
            timers = deadlines.completed(stored.timers, reply.timers)
            stored_deadlines.put(self._db, replace(stored, timers=timers))
