"""Each method of `Faults` whose name is in `KINDS` causes one fault, and returns False if it could not."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from deployment import descendants
from harness import wait_until

from fault_mix.dags import FILES, SIGN
from turnout.control.run_request import RunRequest
from turnout.core.errors import UserError
from turnout.core.records import Backfill
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.operations.backfills import queued
from turnout.operations.dags import pause, stored
from turnout.operations.runs import change_plans, clear_and_mark, trigger
from turnout.operations.runs.task_selection import Selection
from turnout.operations.workspace import Workspace
from turnout.store import runs, versions
from turnout.store.db.database import Database

# By weight.
KINDS = {
    "kill_scheduler": 1,
    "stop_scheduler": 1,
    "stop_worker": 0.5,
    "refuse_commits": 1,
    "deploy": 3,
    "hanging_import": 1,
    "raising_timetable": 1,
    "hanging_timetable": 1,
    "kill_trigger": 1,
    "blocking_trigger": 0.5,
    "hanging_callback": 1,
    "workerless_queue": 1,
    "refused_value": 1,
    "race": 6,
}
SETTINGS = {
    "core.parallelism": 12,
    "core.dagbag_import_timeout": 4,
    "core.killed_task_cleanup_time": 2,
    "scheduler.task_queued_timeout": 4,
    "turnout.callback_timeout": 4,
    "turnout.max_hosts": 8,
}
SCHEDULED = ("healthy", "work", "bad_timetable")
ACTOR = Actor.command_line()
FIRST_DAY, DAY = datetime(2020, 1, 1, tzinfo=UTC).timestamp(), 86400

_TRIGGER = {
    "sqlite": "CREATE TRIGGER {name} AFTER INSERT ON {table} WHEN {when} BEGIN SELECT RAISE(ABORT, 'no'); END",
    "postgresql": "CREATE CONSTRAINT TRIGGER {name} AFTER INSERT ON {table} {timing} FOR EACH ROW WHEN ({when}) "
    "EXECUTE FUNCTION {name}()",
}


class Faults:
    """The site's settings must also be in this process's environment, since the operations are called here."""

    def __init__(self, site, rng, *, is_cluster):
        self.site, self.rng, self.is_cluster = site, rng, is_cluster
        self.counts = Counter()
        # When each fault began, with its kind.
        self.history = []
        # From when to when the database refused commits.
        self.outages = []
        self._flags = {}

    def begin(self):
        self._prepare_database()
        self.workers = [self.site.worker(f"w{number}") for number in range(2 * self.is_cluster)]
        self.schedulers = [self.site.scheduler() for _ in range(1 + self.is_cluster)]
        start = (datetime.now(UTC) + timedelta(seconds=3)).replace(microsecond=0).isoformat()
        self._texts = {
            name: self.site.add_dag(SIGN + source.replace("START", start), f"{name}.py").read_text()
            for name, source in FILES.items()
        }
        wait_until(lambda: len(self.site.sql("SELECT 1 FROM turnout_dag_files")) == len(FILES))
        assert self.site.sql("SELECT error FROM turnout_dag_files WHERE error IS NOT NULL") == []
        wait_until(lambda: self.site.runs("changed") and self.site.runs("work"))

    def cause(self, kind):
        for name in [name for name, until in self._flags.items() if until < time.monotonic()]:
            (self.site.shared / name).unlink()
            del self._flags[name]
        began = time.time()
        if has_happened := getattr(self, kind)() is not False:
            self.counts[kind] += 1
            self.history.append((began, kind))
        assert [each.poll() for each in self.schedulers + self.workers if each.poll() is not None] == []
        return has_happened

    def end(self):
        """Ends the schedules, and waits until every run has ended."""
        for name in self._flags:
            (self.site.shared / name).unlink()
        # On a busy machine, each run overlaps the next, so a schedule that went on would never be idle.
        (self.site.shared / "timetable_ends").touch()
        ended = f"catchup=True, end_date=datetime.fromisoformat('{datetime.now(UTC).isoformat()}')"
        for name in ("healthy", "work"):
            (self.site.home / f"dags/{name}.py").write_text(self._texts[name].replace("catchup=True", ended))
        with Database() as db:
            for dag_id in SCHEDULED:
                wait_until(lambda dag_id=dag_id: self._pause_if_idle(db, dag_id), 300)
        undelivered = "SELECT 1 FROM turnout_asset_deliveries WHERE run IS NULL"
        wait_until(lambda: not self._unfinished() and not self.site.sql(undelivered) and not self._unfinished(), 300)

    def kill_scheduler(self):
        self._restart_scheduler(signal.SIGKILL)

    def stop_scheduler(self):
        self._restart_scheduler(signal.SIGTERM)

    def stop_worker(self):
        if not self.workers:
            return False
        self.workers.append(self.site.worker(f"w{self.counts['stop_worker'] + 2}"))
        self.workers.pop(0).terminate()
        return True

    def refuse_commits(self):
        """Half of the time, a scheduler is also stopped meanwhile."""
        with self._outage():
            time.sleep(self.rng.uniform(0.3, 1.5))
            if is_stopped := self.rng.random() < 0.5:
                self._stop_scheduler(signal.SIGTERM)
        if is_stopped:
            self.schedulers.append(self.site.scheduler())

    def deploy(self):
        """As rsync or cp leave a file for a moment."""
        name = self.rng.choice(["work", "consumer", "changed"])
        path, text = self.site.home / f"dags/{name}.py", self._texts[name]
        self.rng.choice([path.unlink, lambda: path.write_text(""), lambda: path.write_text(text + "(")])()
        time.sleep(self.rng.uniform(0.1, 1))
        path.write_text(f"{text}# {self.counts['deploy']}\n")

    def hanging_import(self):
        self._raise_flag("hanging_import")
        (self.site.home / "dags/hanging_import.py").touch()
        return self._trigger("hanging_import")

    def raising_timetable(self):
        self._raise_flag("raising_timetable")

    def hanging_timetable(self):
        self._raise_flag("hanging_timetable")

    def kill_trigger(self):
        pid = (path := self.site.shared / "trigger.pid").exists() and int(path.read_text() or 0)
        if not any(pid in descendants(each.pid) for each in self.schedulers):
            return False
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        return True

    def blocking_trigger(self):
        return self._trigger("blocking_trigger")

    def hanging_callback(self):
        return self._trigger("hanging_callback")

    def workerless_queue(self):
        return self.is_cluster and self._trigger("workerless_queue")

    def refused_value(self):
        return self._trigger("refused_value")

    def race(self):
        """Three users change the same runs at once."""
        changes = [self._clear, self._clear, self._mark_task, self._mark_run, self._backfill_and_cancel]
        day, task_id = self.rng.randrange(4), self.rng.choice("ab")
        with ThreadPoolExecutor(3) as threads:
            users = [
                threads.submit(self._as_user, self.rng.choice(changes), day, task_id, self.rng.random())
                for _ in range(3)
            ]
        return sum(user.result() for user in users) > 0

    def _as_user(self, change, day, task_id, chance):
        # A conflict, or a DAG whose file is being replaced, is the right answer at times.
        with suppress(UserError), Database() as db:
            for run in runs.find(db, "changed", at=FIRST_DAY + day * DAY):
                change(db, run, Selection([TaskKey(task_id)], downstream=True), chance)
                return True
        return False

    def _clear(self, db, run, tasks, chance):
        clear_and_mark.apply(ACTOR, db, change_plans.plan_clearing(ACTOR, db, [run], tasks))

    def _mark_task(self, db, run, tasks, chance):
        state, one = TaskState.FAILED if chance < 0.5 else TaskState.SUCCESS, Selection(tasks.keys)
        clear_and_mark.apply(ACTOR, db, change_plans.plan_marking(ACTOR, db, [run], one, state))

    def _mark_run(self, db, run, tasks, chance):
        clear_and_mark.mark_run(ACTOR, db, run, RunState.FAILED if chance < 0.5 else RunState.SUCCESS)

    def _backfill_and_cancel(self, db, run, tasks, chance):
        dates = {"from_date": FIRST_DAY, "to_date": FIRST_DAY + 3 * DAY, "created_at": time.time()}
        backfill = Backfill(dag_id="changed", max_active_runs=2, reprocess="completed", **dates)
        version = versions.load(db, stored.active_dag(db, "changed").version_id)
        with Workspace() as workspace:
            queued.create(ACTOR, db, version, backfill, queued.plan(ACTOR, workspace, version, backfill))
        time.sleep(chance / 5)
        queued.cancel(ACTOR, db, backfill)

    def _trigger(self, dag_id):
        if self._unfinished(dag_id) >= 3:
            return False
        try:
            with Database() as db:
                trigger.trigger(ACTOR, db, dag_id, RunRequest(keeps_microseconds=True))
        except UserError:
            return False
        return True

    def _unfinished(self, dag_id="%"):
        query = "SELECT 1 FROM turnout_runs WHERE owner IS NOT NULL AND dag_id LIKE :d"
        return len(self.site.sql(query, d=dag_id))

    def _pause_if_idle(self, db, dag_id):
        """A paused DAG would not finish its runs."""
        with db.transaction():
            if not runs.find(db, dag_id, states=("queued", "running")):
                pause.set_paused(ACTOR, db, dag_id, True)
                return True
        return False

    def _raise_flag(self, name):
        (self.site.shared / name).touch()
        self._flags.setdefault(name, time.monotonic() + self.rng.uniform(2, 6))

    def _stop_scheduler(self, which):
        scheduler = self.schedulers.pop(self.rng.randrange(len(self.schedulers)))
        scheduler.send_signal(which)
        scheduler.wait()

    def _restart_scheduler(self, which):
        self._stop_scheduler(which)
        self.schedulers.append(self.site.scheduler())

    def _prepare_database(self):
        """It rejects one XCom value for good, and every change of state while `outage` has a row."""
        with Database() as db:
            dialect, execute = db.connection.dialect.name, db.driver.execute
            execute("CREATE TABLE outage (id integer)")
            in_outage = "EXISTS (SELECT 1 FROM outage)"
            for name, table, when, code in [
                ("refuse_commit", "turnout_changes", in_outage, "disk_full"),
                ("refuse_value", "turnout_xcoms", """new.value = '"refused"'""", "check_violation"),
            ]:
                if self.is_cluster:
                    body = f"BEGIN IF {when} THEN RAISE {code}; END IF; RETURN NULL; END"
                    execute(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
                # On PostgreSQL, it is then the COMMIT itself that fails.
                timing = "INITIALLY DEFERRED" if when == in_outage else ""
                when = "true" if self.is_cluster else when
                execute(_TRIGGER[dialect].format(name=name, table=table, when=when, timing=timing))

    @contextmanager
    def _outage(self):
        began = time.time()
        with Database() as db:
            db.driver.execute("INSERT INTO outage VALUES (1)")
            try:
                yield
            finally:
                db.driver.execute("DELETE FROM outage")
        self.outages.append((began, time.time()))
