"""Making the runs that schedules and updates of assets call for."""

import time
from collections.abc import Iterator
from functools import cache, partial

from turnout import settings
from turnout.control import owners, run_deadlines
from turnout.control.create_run import queued_run
from turnout.core import assets, reasons
from turnout.core.graph import Graph, Timing
from turnout.core.problems import Problem
from turnout.core.records import SCHEDULER, RunRecord, iso
from turnout.core.timetables import Custom, Interval, Never, Plan
from turnout.parsing import timetables
from turnout.processes.loop import Timer
from turnout.runner.ipc.protocol import AskTimetable, Planned
from turnout.scheduler.context import SchedulerContext
from turnout.store import assets as stored_assets
from turnout.store import dags, ownership, runs, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Rejected
from turnout.store.ownership import RunQueue

_TOO_NEAR_SECONDS = 60
# A long catch-up under a high max_active_runs must not keep the scheduler from all else.
_MOST_RUNS_IN_A_TURN = 32
_LONGEST_RETRY_SECONDS = 30
# A run that fell due while its DAG's file was gone is still made, if the file is back within this time.
_LONGEST_DEPLOY_SECONDS = 300


class _NextRun:
    """The next run of one DAG. A new one replaces it when the DAG's timing changes."""

    def __init__(self, dag: DagRecord) -> None:
        self.dag = dag
        self.plan: Plan | None = None
        self.timer: Timer | None = None
        self.needs_plan = not isinstance(dag.timing.schedule, Never)
        self.has_waited = False
        # Set while the timetable is being asked.
        self.asked_at: float | None = None
        # Why there is no plan, and how many times in a row that has happened.
        self.error: str | None = None
        self.failures = 0

    @property
    def is_due(self) -> bool:
        return self.plan is not None and self.plan.run_after <= time.time()

    def is_valid_for(self, dag: DagRecord) -> bool:
        """Whether to keep the plan. If asked again, a schedule without catchup might skip a run that is just due."""
        if not self.plan or (self.dag.timing, self.dag.last_interval) != (dag.timing, dag.last_interval):
            return False
        if not self.dag.is_active and self.plan.run_after < time.time() - _LONGEST_DEPLOY_SECONDS:
            return False
        # A change to a custom timetable does not show in the graph, so that is asked again unless its run is near.
        return not isinstance(dag.timing.schedule, Custom) or self.plan.run_after < time.time() + _TOO_NEAR_SECONDS


class RunCreator:
    def __init__(self, context: SchedulerContext) -> None:
        self._context = context
        self._db = context.db
        self._next_runs: dict[str, _NextRun] = {}
        self._follows_schedules = settings.flag("scheduler", "use_job_schedule")
        self._serial = self._last_event = 0
        self._to_consider: set[str] = set()
        # DAGs that are at their max_active_runs, and may have a run due.
        self._full: set[str] = set()
        self._asking = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._asking or self._to_consider)

    def refresh(self) -> None:
        """Reads what has changed in the database."""
        for dag in sorted(dags.changed_since(self._db, self._serial), key=lambda dag: dag.serial):
            self._follow(dag)
            self._serial = dag.serial
        delivered = stored_assets.last_deliveries(self._db, self._last_event)
        self._last_event = max(delivered.values(), default=self._last_event)
        self._to_consider |= delivered.keys() | self._full

    def problems(self, slow_before: float) -> Iterator[Problem]:
        for dag_id, next_run in self._next_runs.items():
            if next_run.error:
                yield Problem(dag_id, "schedule", next_run.error)
            elif next_run.asked_at and next_run.asked_at < slow_before:
                yield Problem(dag_id, "schedule", "its timetable has been asked, and has not answered yet")

    def run_ended(self, dag_id: str) -> None:
        if dag_id in self._full:
            self._to_consider.add(dag_id)

    def advance(self) -> set[str]:
        """Returns the DAGs that have new runs."""
        made = set()
        for dag_id in list(self._to_consider):
            self._full.discard(dag_id)
            try:
                if (next_run := self._next_runs.get(dag_id)) and next_run.dag.is_active and self._consider(next_run):
                    made.add(dag_id)
            except (Rejected, OverflowError, ValueError) as error:
                # A date or a name of this DAG cannot be stored. That must not stop the others.
                self._fail(self._next_runs[dag_id], f"No run of {dag_id} can be made: {error}")
            self._to_consider.discard(dag_id)
        return made

    def _follow(self, dag: DagRecord) -> None:
        (self._context.paused_dags.add if dag.is_paused else self._context.paused_dags.discard)(dag.dag_id)
        old = self._next_runs.pop(dag.dag_id, None)
        is_automatic = dag.timing.asset_condition or not isinstance(dag.timing.schedule, Never)
        is_on = is_automatic and not dag.is_paused and self._follows_schedules
        if is_on and old and old.is_valid_for(dag):
            old.dag = dag
            self._next_runs[dag.dag_id] = old
            self._to_consider.add(dag.dag_id)
            return
        if old and old.timer:
            old.timer.cancel()
        if is_on and dag.is_active:
            self._next_runs[dag.dag_id] = _NextRun(dag)
            self._to_consider.add(dag.dag_id)

    def _consider(self, next_run: _NextRun) -> bool:
        made = bool(next_run.dag.timing.asset_condition) and self._make_asset_run(next_run.dag)
        for _ in range(_MOST_RUNS_IN_A_TURN):
            if next_run.needs_plan:
                self._ask(next_run)
            if not next_run.is_due:
                if next_run.plan and not next_run.timer:
                    next_run.timer = self._context.loop.call_at(
                        next_run.plan.run_after, partial(self._on_due, next_run)
                    )
                return made
            has_gone_on = self._make_scheduled_run(next_run)
            next_run.error, next_run.failures = None, 0
            if not has_gone_on:
                return made
            made = True
        self._context.loop.call_later(0, partial(self._to_consider.add, next_run.dag.dag_id))
        return made

    def _on_due(self, next_run: _NextRun) -> None:
        next_run.timer = None
        self._to_consider.add(next_run.dag.dag_id)

    def _ask(self, next_run: _NextRun) -> None:
        def answered(planned: Planned) -> None:
            self._asking -= 1
            next_run.plan, next_run.asked_at = planned.plans[0] if planned.plans else None, None
            self._to_consider.add(dag.dag_id)
            if planned.error:
                self._fail(next_run, planned.error)
            elif not next_run.is_due:
                next_run.error, next_run.failures = None, 0

        dag = next_run.dag
        work = AskTimetable(dag_id=dag.dag_id, last=dag.last_interval)
        # Read first, since the database may be down and the question must then stay open.
        file = cache(partial(versions.file_of, self._db, dag.version_id))
        if isinstance(dag.timing.schedule, Custom):
            file()
        next_run.plan, next_run.needs_plan, next_run.asked_at = None, False, time.monotonic()
        self._asking += 1
        timetables.ask(self._context.dag_processes, dag.timing, file, work, answered)

    def _fail(self, next_run: _NextRun, error: str) -> None:
        """The cause may pass, so the timetable is asked again, less and less often."""

        def ask_again() -> None:
            next_run.needs_plan = not isinstance(next_run.dag.timing.schedule, Never)
            self._on_due(next_run)

        if error != next_run.error:
            self._context.on_trouble(error)
        if next_run.timer:
            next_run.timer.cancel()
        seconds = min(2**next_run.failures, _LONGEST_RETRY_SECONDS)
        next_run.plan, next_run.needs_plan, next_run.error = None, False, error
        next_run.failures += 1
        next_run.timer = self._context.loop.call_later(seconds, ask_again)

    def _has_room(self, dag_id: str, timing: Timing) -> bool:
        if ownership.count_unfinished(self._db, RunQueue(dag_id), held=False) >= timing.max_active_runs:
            self._full.add(dag_id)
        return dag_id not in self._full

    def _make_scheduled_run(self, next_run: _NextRun) -> bool:
        """The run and the DAG's last interval are stored together, so a crash can neither lose nor double it."""
        plan, dag = next_run.plan, next_run.dag
        assert plan is not None
        was_waiting = next_run.has_waited
        with self._db.transaction():
            stored = dags.get(self._db, dag.dag_id)
            if not stored or stored.is_paused or not stored.is_active:
                return False
            if not self._has_room(dag.dag_id, dag.timing):
                next_run.has_waited = True
                return False
            # Without catchup, a run that has had to wait is skipped in favour of the latest.
            is_stale = stored.last_interval != dag.last_interval or (was_waiting and not dag.timing.window.catchup)
            if not is_stale:
                self._add_scheduled(stored, plan)
                dags.set_last_interval(self._db, dag.dag_id, plan.interval)
        dag.last_interval = stored.last_interval if is_stale else plan.interval
        next_run.needs_plan, next_run.has_waited = True, False
        return True

    def _add_scheduled(self, dag: DagRecord, plan: Plan) -> None:
        graph = versions.load(self._db, dag.version_id).graph
        run_id = f"scheduled__{iso(plan.interval.start if graph.dialect == 2 else plan.run_after)}"
        is_taken = runs.dates_taken(self._db, dag.dag_id, plan.interval.start, plan.interval.start)
        if not is_taken and not runs.get(self._db, dag.dag_id, run_id):
            record = queued_run(dag.dag_id, dag.version_id, run_id, plan, "scheduled", "timetable")
            # A DAG that catches up is not late for the time before it was there, or while it was paused.
            self._add(record, graph, not_before=dag.active_since if dag.timing.window.catchup else 0.0)

    def _add(self, record: RunRecord, graph: Graph, not_before: float = 0.0) -> None:
        runs.add(self._db, record)
        if run_deadlines.add(self._db, record, graph, not_before):
            self._context.batch.after_commit(partial(owners.wake, SCHEDULER))

    def _make_asset_run(self, dag: DagRecord) -> bool:
        assert dag.timing.asset_condition is not None
        with self._db.transaction():
            updates = stored_assets.undelivered(self._db, dag.dag_id)
            if not assets.is_met(dag.timing.asset_condition, updates) or not self._has_room(dag.dag_id, dag.timing):
                return False
            graph = versions.load(self._db, dag.version_id).graph
            kind = "dataset_triggered" if graph.dialect == 2 else "asset_triggered"
            now = round(time.time(), 6)
            record = queued_run(
                dag.dag_id, dag.version_id, f"{kind}__{iso(now)}", Plan(Interval(now, now), now), kind, "asset"
            )
            names = sorted({each.asset.name for each in updates})
            record.reason = reasons.Triggered("asset", assets=tuple(names[:4]), asset_count=len(names))
            self._add(record, graph)
            stored_assets.deliver(self._db, dag.dag_id, record.id)
        return True
