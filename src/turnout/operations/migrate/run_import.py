"""Importing the finished runs of one DAG. Each batch is one transaction, so an interrupted import loses no more."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import structs

from turnout.core import reasons
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.migrate import asset_events, stored_values
from turnout.operations.migrate.recorded import EarlierTry, History, Run, RunWithTasks, Task
from turnout.operations.migrate.replaying import Replayer, RunReplay, Shape, state_of
from turnout.operations.migrate.report import Report
from turnout.store import changes, imported_history, imports, versions
from turnout.store.db.database import Database
from turnout.store.imports import ImportedRun
from turnout.store.versions import Version

Row = dict[str, Any]

_STILL_GOING = "they have not ended in Airflow. Let them end or mark them there, and import again"

_FROM_AIRFLOW, _STARTED, _COMPLETED = reasons.FromAirflow(), reasons.Started(), reasons.Completed()
# Airflow 2 does not record what started a run. Its type tells, unless it is manual.
_STARTERS = {"scheduled": "timetable", "backfill": "backfill", "dataset_triggered": "asset"}


class RunImporter:
    """`is_defined` is false if no file defines the DAG here. Its version then has no tasks."""

    def __init__(self, db: Database, history: History, version: Version, report: Report, *, is_defined: bool) -> None:
        self._db, self._history, self._version, self._report = db, history, version, report
        self._dag_id, self._major, self._is_defined = version.graph.dag_id, history.airflow.major, is_defined
        self._replayer = Replayer(version.graph, self._major)
        self._version_ids = {Shape(): version.id}

    def run(self) -> Iterator[int]:
        """Yields the number of runs that each step has dealt with."""
        no_longer_there = {each.run_id for each in imports.left_runs(self._db, self._dag_id)}
        for page in self._history.runs(self._dag_id):
            no_longer_there.difference_update(run.run_id for run in page)
            self._note_unfinished([run for run in page if not run.has_ended])
            new = self._new([run for run in page if run.has_ended])
            yield len(page) - len(new)
            for batch in self._history.with_tasks(new):
                self._write(batch)
                yield len(batch)
        if no_longer_there:
            with self._db.transaction():
                imports.forget_runs(self._db, self._dag_id, no_longer_there)

    def _stamp(self, run: Run) -> str:
        # Once its file loads, a run is imported again, and gets its edges and reasons.
        return self._history.stamp(self._dag_id, run) + ("" if self._is_defined else " without its DAG")

    def _name(self, run: Run) -> str:
        return f"{self._dag_id} {run.run_id}"

    def _note_unfinished(self, runs: list[Run]) -> None:
        for run in runs:
            self._report.leave("runs", _STILL_GOING, self._name(run))
        known = imports.runs(self._db, self._dag_id, [run.run_id for run in runs]) if runs else {}
        if unknown := [run for run in runs if run.run_id not in known]:
            with self._db.transaction():
                imports.put_runs(self._db, (self._imported(run, time.time()) for run in unknown))

    def _new(self, runs: list[Run]) -> list[Run]:
        known = imports.runs(self._db, self._dag_id, [run.run_id for run in runs])

        def is_imported(run: Run) -> bool:
            stamp = known[run.run_id].stamp if run.run_id in known else None
            return stamp in (self._stamp(run), self._history.stamp(self._dag_id, run))

        return self._not_ours([run for run in runs if not is_imported(run)], known)

    def _not_ours(self, runs: list[Run], known: Mapping[str, ImportedRun]) -> list[Run]:
        """Leaves those that have been made, cleared or marked here."""
        changed_at = imported_history.last_changed(self._db, self._dag_id, [run.run_id for run in runs])
        kept = []
        for run in runs:
            then, at = known.get(run.run_id), changed_at.get(run.run_id)
            if at is None or (then and then.stamp and at <= then.imported_at):
                kept.append(run)
                continue
            self._report.leave("runs", "Turnout has run or changed them too, and keeps its own", self._name(run))
            if then and not then.stamp:
                with self._db.transaction():
                    imports.forget_runs(self._db, self._dag_id, [run.run_id])
        return kept

    def _write(self, batch: list[RunWithTasks]) -> None:
        db, history, dag_id = self._db, self._history, self._dag_id
        replays = {each.run.id: self._replayer.replay(each) for each in batch}
        tries: dict[tuple[int, str, int], list[EarlierTry]] = defaultdict(list)
        for earlier in history.earlier_tries(list(replays)):
            tries[earlier.run, earlier.task_id, earlier.map_index].append(earlier)
        with db.transaction():
            # Someone may have cleared one of them here, or be importing too.
            still_new = {run.id for run in self._new([each.run for each in batch])}
            if not (batch := [each for each in batch if each.run.id in still_new]):
                return
            records = {each.run.id: self._record(each.run, replays[each.run.id]) for each in batch}
            imported_history.put_runs(db, dag_id, list(records.values()))
            task_rows, change_rows, note_rows = list[Row](), list[Row](), list[Row]()
            for run, tasks, _ in batch:
                record, log = records[run.id], _beginning(records[run.id])
                for task in tasks:
                    instance = self._instance(task, replays[run.id])
                    task_rows.append(structs.asdict(instance) | {"run": record.id})
                    log += _history_of(instance, tries.get((run.id, task.task_id, task.map_index), ()), record)
                    if task.note:
                        note_rows.append({"run": record.id, "note": task.note, **task.key._asdict()})
                log.append(Change(None, 0, record.state, record.reason or _FROM_AIRFLOW, record.ended_at or log[-1].at))
                change_rows += [changes.to_row(record, change) | {"version_id": None} for change in log]
            imported_history.add_tasks(db, task_rows)
            imported_history.add_changes(db, change_rows)
            imported_history.add_task_notes(db, note_rows)
            imported_history.add_xcoms(db, self._xcom_rows(records))
            asset_events.import_deliveries(db, history.airflow, records)
            # Airflow's clock may be ahead of ours.
            now = max(time.time(), *(row["at"] for row in change_rows))
            imports.put_runs(db, (self._imported(run, now) for run, _, _ in batch))
        notes = len(note_rows) + sum(bool(record.note) for record in records.values())
        self._report.brought.update({"runs": len(batch), "task instances": len(task_rows), "notes": notes})

    def _imported(self, run: Run, now: float) -> ImportedRun:
        template = self._history.log_templates.get(run.log_template_id)
        stamp = self._stamp(run) if run.has_ended else None
        return ImportedRun(self._dag_id, run.run_id, run.run_type, run.logical_date, stamp, now, template)

    def _record(self, run: Run, replay: RunReplay) -> RunRecord:
        if replay.shape not in self._version_ids:
            self._version_ids[replay.shape] = versions.save(self._db, replay.topology.graph, self._version.file).id
        try:
            conf = stored_values.conf(run.conf, self._major)
        except stored_values.Unreadable as why:
            self._report.leave("confs", str(why), self._name(run))
            conf = "{}"
        agrees = self._is_defined and replay.result.state == run.state and not replay.result.differences
        return RunRecord(
            dag_id=self._dag_id,
            run_id=run.run_id,
            version_id=self._version_ids[replay.shape],
            run_type=run.run_type,
            state=RunState(run.state or ""),
            reason=replay.result.reason if agrees else _FROM_AIRFLOW,
            conf=conf,
            logical_date=run.logical_date,
            interval_start=run.interval.start,
            interval_end=run.interval.end,
            run_after=run.run_after or (run.logical_date if run.run_type == "manual" else run.interval.end),
            queued_at=run.queued_at or run.started_at or run.logical_date,
            started_at=run.started_at,
            ended_at=run.ended_at,
            triggered_by=(run.triggered_by or _STARTERS.get(run.run_type, "")).lower(),
            user=run.user,
            note=run.note,
        )

    def _instance(self, task: Task, replay: RunReplay) -> TaskInstanceRecord:
        key, state, tries = task.key, state_of(task), task.try_number or 0
        ending = replay.endings.get(key)
        reason = replay.result.reasons.get(key) or (_COMPLETED if tries and state == "success" else _FROM_AIRFLOW)
        # A rule ends a task that has never begun.
        has_begun = state is TaskState.REMOVED or (ending is not None and ending.ran)
        return TaskInstanceRecord(
            task_id=task.task_id,
            map_index=task.map_index,
            state=state,
            reason=reason,
            try_number=tries,
            max_tries=task.max_tries or 0,
            launch=tries,
            started_at=task.started_at if has_begun else None,
            ended_at=task.ended_at if state.finished else None,
            items=ending.items if ending else 0,
        )

    def _xcom_rows(self, records: Mapping[int, RunRecord]) -> Iterator[Row]:
        for xcom in self._history.xcoms(list(records)):
            try:
                value = stored_values.xcom(xcom.value, self._major)
            except stored_values.Unreadable as why:
                self._report.leave("XComs", str(why), f"{self._dag_id} {xcom.task_id} {xcom.key}")
                continue
            self._report.brought["XComs"] += 1
            yield structs.asdict(xcom) | {"run": records[xcom.run].id, "value": value}


def _beginning(run: RunRecord) -> list[Change]:
    made = reasons.Triggered(run.triggered_by) if run.triggered_by else _FROM_AIRFLOW
    started = [] if run.started_at is None else [Change(None, 0, RunState.RUNNING, _STARTED, run.started_at)]
    return [Change(None, 0, RunState.QUEUED, made, run.queued_at), *started]


def _history_of(task: TaskInstanceRecord, earlier: Sequence[EarlierTry], run: RunRecord) -> Iterator[Change]:
    """The changes from which `operations/runs/tries.py` rebuilds the tries."""
    key, unknown_time = TaskKey(task.task_id, task.map_index), run.started_at or run.queued_at
    has_run = task.started_at is not None and task.try_number > 0
    if task.try_number > has_run:
        numbered = {each.try_number: each for each in earlier if each.try_number}
        failures = (each for each in earlier if not each.try_number)
        for number in range(1, task.try_number + 1 - has_run):
            failure = next(failures, None) if number not in numbered or numbered[number].state == "failed" else None
            then = numbered.get(number) or failure
            # Before Airflow 2.10, a try that left no failure had succeeded, and was then cleared.
            state = TaskState(then.state) if then and then.state in ("failed", "skipped") else TaskState.SUCCESS
            started_at = (then and then.started_at) or unknown_time
            yield Change(key, number, TaskState.RUNNING, _STARTED, started_at)
            ended_as = TaskState.UP_FOR_RETRY if state is TaskState.FAILED else state
            yield Change(key, number, ended_as, _FROM_AIRFLOW, (then and then.ended_at) or started_at)
    if has_run and task.started_at:
        yield Change(key, task.try_number, TaskState.RUNNING, _STARTED, task.started_at)
    yield Change(key, task.try_number, task.state, task.reason or _FROM_AIRFLOW, task.ended_at or unknown_time)
