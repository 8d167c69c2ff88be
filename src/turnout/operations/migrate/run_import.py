"""Importing the finished runs of one DAG. Each batch is one transaction, so an interrupted import loses no more."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from msgspec import structs

from turnout.core import reasons
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.operations.migrate import arrival, conversion, stored_values
from turnout.operations.migrate.asset_events import EventImporter
from turnout.operations.migrate.recorded import EarlierTry, History, Run, RunWithTasks
from turnout.operations.migrate.replaying import Replayer, RunReplay, Shape
from turnout.operations.migrate.report import Report
from turnout.store import changes, dags, imported_history, imports, runs, versions
from turnout.store.db.database import Database
from turnout.store.imports import ImportedRun

_STILL_GOING = "they have not ended in Airflow. Let them end or mark them there, and import again"
_OURS_IS_KEPT = "Turnout has run or changed them too, and keeps its own"


class _Need(Enum):
    NOTHING = auto()
    # The run's own state, and the notes. Its tasks stay, since `airflow db clean` may have deleted them there.
    DETAILS = auto()
    EVERYTHING = auto()
    # It has changed on both sides.
    CONFLICT = auto()


class RunImporter:
    def __init__(self, db: Database, history: History, events: EventImporter, dag_id: str, report: Report) -> None:
        dag = dags.get(db, dag_id)
        assert dag is not None
        self._db, self._history, self._events, self._dag_id, self._report = db, history, events, dag_id, report
        self._version, self._major = versions.load(db, dag.version_id), history.airflow.major
        # A DAG that no file here defines has a version without tasks.
        self._has_graph = bool(self._version.graph.tasks)
        self._replayer = Replayer(self._version.graph, self._major)
        self._version_ids = {Shape(): dag.version_id}

    def run(self) -> Iterator[int]:
        """Yields the number of runs that each step has dealt with."""
        deleted = {each.run_id: each for each in imports.left_runs(self._db, self._dag_id)}
        for page in self._history.runs(self._dag_id):
            for run in page:
                deleted.pop(run.run_id, None)
            known = imports.runs(self._db, self._dag_id, [run.run_id for run in page])
            needs = self._needs([run for run in page if run.has_ended], known)
            self._leave([run for run in page if not run.has_ended or needs[run.id] is _Need.CONFLICT], known)
            wanted = [run for run in page if needs.get(run.id) in (_Need.DETAILS, _Need.EVERYTHING)]
            yield len(page) - len(wanted)
            for batch in self._history.with_tasks(wanted):
                self._write(batch)
                yield len(batch)
        if deleted:
            with self._db.transaction():
                imports.forget_runs(self._db, self._dag_id, deleted)
                arrival.reopen_intervals(self._db, self._dag_id, list(deleted.values()), self._report)

    def _needs(self, ended: list[Run], known: Mapping[str, ImportedRun]) -> dict[int, _Need]:
        needs = {run.id: self._change_in_airflow(run, known.get(run.run_id)) for run in ended}
        changed = [run for run in ended if needs[run.id] is not _Need.NOTHING]
        changed_here_at = imported_history.last_changed(self._db, self._dag_id, [run.run_id for run in changed])
        for run in (each for each in changed if each.run_id in changed_here_at):
            then = known.get(run.run_id)
            is_ours = not then or then.imported_at is None or changed_here_at[run.run_id] > then.imported_at
            if is_ours and (not then or needs[run.id] is _Need.EVERYTHING or then.state != run.state):
                needs[run.id] = _Need.CONFLICT
        return needs

    def _change_in_airflow(self, run: Run, then: ImportedRun | None) -> _Need:
        if not then or then.imported_at is None or (run.tasks_updated_at or 0) > then.tasks_updated_at:
            return _Need.EVERYTHING
        # Once its file loads, a run is imported again for its edges and reasons.
        if self._has_graph and not then.has_graph and run.tasks >= then.tasks:
            return _Need.EVERYTHING
        is_same = run.state == then.state and run.notes_updated_at <= then.notes_updated_at and not then.is_left
        return _Need.NOTHING if is_same else _Need.DETAILS

    def _leave(self, left: list[Run], known: Mapping[str, ImportedRun]) -> None:
        """Only a run that is still going holds up the tasks that depend on it."""
        records = []
        for run in left:
            self._report.leave("runs", _OURS_IS_KEPT if run.has_ended else _STILL_GOING, self._name(run))
            then = known.get(run.run_id) or self._new_entry(run)
            if then.is_left == run.has_ended:
                records.append(then._replace(is_left=not run.has_ended))
        if records:
            with self._db.transaction():
                imports.put_runs(self._db, records)

    def _write(self, batch: list[RunWithTasks]) -> None:
        db, replays = self._db, {each.run.id: self._replayer.replay(each) for each in batch}
        tries: dict[tuple[int, TaskKey], list[EarlierTry]] = defaultdict(list)
        for earlier in self._history.earlier_tries(list(replays)):
            tries[earlier.run, TaskKey(earlier.task_id, earlier.map_index)].append(earlier)
        with db.transaction():
            # Someone may have cleared one of them here meanwhile, or be importing too.
            known = imports.runs(db, self._dag_id, [each.run.run_id for each in batch])
            needs = self._needs([each.run for each in batch], known)
            whole = [each for each in batch if needs[each.run.id] is _Need.EVERYTHING]
            records = {each.run.id: self._run_record(each.run, replays[each.run.id]) for each in whole}
            imported_history.put_runs(db, self._dag_id, list(records.values()))
            last_change = self._write_tasks(whole, records, replays, tries)
            imported_history.add_xcoms(db, self._xcom_rows(records))
            self._events.import_deliveries(records)
            entries = [self._whole_entry(each.run, max(time.time(), last_change)) for each in whole]
            for each in batch:
                run, then = each.run, known.get(each.run.run_id)
                if needs[run.id] is _Need.EVERYTHING:
                    self._write_notes(each, records[run.id], then)
                elif needs[run.id] is _Need.DETAILS and then:
                    self._write_details(each, then)
                    entries.append(then._replace(state=run.state, notes_updated_at=run.notes_updated_at, is_left=False))
            imports.put_runs(db, entries)
        self._report.brought.update({"runs": len(whole), "task instances": sum(len(each.tasks) for each in whole)})

    def _write_tasks(
        self,
        batch: list[RunWithTasks],
        records: Mapping[int, RunRecord],
        replays: Mapping[int, RunReplay],
        tries: Mapping[tuple[int, TaskKey], list[EarlierTry]],
    ) -> float:
        """Returns the time of the last change, which is by Airflow's clock and may be ahead of ours."""
        task_rows, change_rows = list[dict[str, Any]](), list[dict[str, Any]]()
        for run, tasks, _ in batch:
            record, instances = records[run.id], [conversion.task_record(task, replays[run.id]) for task in tasks]
            task_rows += [structs.asdict(each) | {"run": record.id} for each in instances]
            of_tasks = [
                change
                for each in instances
                for change in conversion.changes_of_task(each, tries.get((run.id, each.key), ()), record)
            ]
            # The version that a try ran with is not known.
            log = conversion.changes_of_run(record, of_tasks)
            change_rows += [changes.to_row(record, change) | {"version_id": None} for change in log]
        imported_history.add_tasks(self._db, task_rows)
        imported_history.add_changes(self._db, change_rows)
        return max((row["at"] for row in change_rows), default=0.0)

    def _write_details(self, recorded: RunWithTasks, then: ImportedRun) -> None:
        run = recorded.run
        if not (record := runs.get(self._db, self._dag_id, run.run_id)):
            return
        if run.state != then.state:
            state = RunState(run.state or "")
            runs.update(self._db, record, state=state, reason=reasons.FromAirflow(), ended_at=run.ended_at)
            self._report.brought["runs"] += 1
        self._write_notes(recorded, record, then)

    def _write_notes(self, recorded: RunWithTasks, record: RunRecord, then: ImportedRun | None) -> None:
        """Only those that are new, since someone may have edited the others here."""
        run, since = recorded.run, then.notes_updated_at if then else 0.0
        if run.notes_updated_at > since:
            notes: dict[TaskKey | None, str | None] = {None: run.note} if (run.noted_at or 0) > since else {}
            notes |= {task.key: task.note for task in recorded.tasks if (task.noted_at or 0) > since}
            imported_history.put_notes(self._db, record.id, notes)
            self._report.brought["notes"] += len(notes)

    def _run_record(self, run: Run, replay: RunReplay) -> RunRecord:
        if replay.shape not in self._version_ids:
            self._version_ids[replay.shape] = versions.save(self._db, replay.topology.graph, self._version.file).id
        try:
            conf = stored_values.conf(run.conf, self._major)
        except stored_values.Unreadable as why:
            self._report.leave("confs", str(why), self._name(run))
            conf = "{}"
        return conversion.run_record(run, replay, self._version_ids[replay.shape], conf, has_graph=self._has_graph)

    def _xcom_rows(self, records: Mapping[int, RunRecord]) -> Iterator[dict[str, Any]]:
        for xcom in self._history.xcoms(list(records)) if records else ():
            try:
                value = stored_values.xcom(xcom.value, self._major)
            except stored_values.Unreadable as why:
                self._report.leave("XComs", str(why), f"{self._dag_id} {xcom.task_id} {xcom.key}")
                continue
            self._report.brought["XComs"] += 1
            yield structs.asdict(xcom) | {"run": records[xcom.run].id, "value": value}

    def _new_entry(self, run: Run) -> ImportedRun:
        template = self._history.log_templates.get(run.log_template_id)
        return ImportedRun(self._dag_id, run.run_id, run.run_type, run.logical_date, template)

    def _whole_entry(self, run: Run, now: float) -> ImportedRun:
        return self._new_entry(run)._replace(
            imported_at=now,
            state=run.state,
            tasks=run.tasks,
            tasks_updated_at=run.tasks_updated_at or 0.0,
            notes_updated_at=run.notes_updated_at,
            has_graph=self._has_graph,
        )

    def _name(self, run: Run) -> str:
        return f"{self._dag_id} {run.run_id}"
