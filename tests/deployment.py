"""A home with a scheduler, whose tasks say what they do and wait until a test lets them go."""

import os
import signal
import subprocess

import sqlalchemy
from harness import PRELUDE, Turnout, is_alive, wait_until

HELPERS = """
from airflow.sdk import get_current_context

SHARED = Path(os.environ["TEST_SHARED"])

def note(text):
    with open(SHARED / "notes", "a") as notes:
        notes.write(f"{text}\\n")

def gate(name):
    (SHARED / f"{name}.pid").write_text(str(os.getpid()))
    note(name)
    while not (SHARED / f"{name}.open").exists() and not (SHARED / "every.open").exists():
        time.sleep(0.02)

def noting(task_id, **arguments):
    return task(lambda: note(task_id), task_id=task_id, **arguments)()

def gated(task_id, name=None, **arguments):
    name = name or task_id
    return task(lambda run_id: gate(name.format(run_id=run_id)), task_id=task_id, **arguments)()
"""


def descendants(pid):
    table = subprocess.run(["ps", "-e", "-o", "pid=,ppid="], capture_output=True, text=True).stdout
    parents = {int(child): int(parent) for child, parent in map(str.split, table.splitlines())}
    found = [pid]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return found[1:]


class Deployment(Turnout):
    def __init__(self, folder):
        super().__init__(folder)
        self.shared = folder / "shared"
        self.shared.mkdir()
        (self.shared / "notes").touch()
        self.env["TEST_SHARED"] = str(self.shared)
        self.set("core", "dags_are_paused_at_creation", False)
        self.url = f"sqlite:///{self.home}/turnout.db"
        self._engines = {}

    def write(self, source, name="dag.py", prelude=PRELUDE + HELPERS):
        return super().write(source, name, prelude)

    def scheduler(self):
        process = self.start("scheduler")
        wait_until(lambda: "is watching" in process.out.read_text() or process.poll() is not None)
        assert process.poll() is None, process.err.read_text()
        return process

    def use_postgres(self, database):
        # As Airflow's users have it.
        self.set("database", "sql_alchemy_conn", database.uri.replace("postgresql:", "postgresql+psycopg2:"))
        self.url = database.uri.replace("postgresql:", "postgresql+psycopg:")

    def use_celery(self, broker):
        self.set("core", "executor", "CeleryExecutor")
        self.set("celery", "broker_url", broker.url)

    def worker(self, name="one", *flags):
        """As on another machine: with a home of its own, and so without the DAG files or the scheduler's logs."""
        env = self.env
        self.env = env | {"TURNOUT_HOME": str(self.folder / name)}
        process = self.start("celery", "worker", "-H", f"{name}@test", *flags)
        self.env = env
        wait_until(lambda: "is taking" in process.out.read_text() or process.poll() is not None)
        assert process.poll() is None, process.err.read_text()
        return process

    def connection(self):
        """One to PostgreSQL is kept, since making it costs more than the rest of a poll."""
        if self.url not in self._engines:
            pool = {"poolclass": sqlalchemy.NullPool} if self.url.startswith("sqlite") else {"pool_pre_ping": True}
            self._engines[self.url] = sqlalchemy.create_engine(self.url, **pool)
        return self._engines[self.url].begin()

    def sql(self, query, **values):
        """Straight from the database, since polling with commands would take all the processor."""
        with self.connection() as connection:
            return [tuple(row) for row in connection.execute(sqlalchemy.text(query), values)]

    def runs(self, dag_id="d"):
        """The state of each run, the earliest date first."""
        return dict(
            self.sql("SELECT run_id, state FROM turnout_runs WHERE dag_id = :d ORDER BY logical_date", d=dag_id)
        )

    def tasks(self, run_id="r", dag_id="d", column="state"):
        query = f"""
            SELECT task_id, map_index, t.{column} FROM turnout_tasks t JOIN turnout_runs r ON r.id = t.run
            WHERE dag_id = :d AND run_id = :r
        """
        rows = self.sql(query, d=dag_id, r=run_id)
        return {task_id + ("" if index < 0 else f"[{index}]"): value for task_id, index, value in rows}

    def trigger(self, run_id="r", dag_id="d", *flags):
        return self("dags", "trigger", dag_id, "-r", run_id, *flags)

    def ended(self, run_id="r", dag_id="d"):
        """Waits for the end of a run, and gives its state."""
        wait_until(lambda: self.runs(dag_id).get(run_id) in ("success", "failed"))
        return self.runs(dag_id)[run_id]

    def succeeded(self, count, dag_id="d"):
        """Waits for that many successful runs, and gives the ids of all runs."""
        wait_until(lambda: list(self.runs(dag_id).values()).count("success") >= count)
        return list(self.runs(dag_id))

    def settle(self):
        """Once a run has passed through the scheduler, so has everything that was due before it."""
        self.add_dag("with DAG('probe'):\n    task(lambda: 1, task_id='t', priority_weight=-1000)()", "probe.py")
        self("dags", "trigger", "probe", "--wait")

    @property
    def notes(self):
        return (self.shared / "notes").read_text().splitlines()

    def reached(self, gate):
        """Waits for a task to stand at the gate, and gives its process id."""
        wait_until(lambda: gate in self.notes)
        return int(wait_until((self.shared / f"{gate}.pid").read_text))

    def open(self, gate="every"):
        (self.shared / f"{gate}.open").touch()

    def kill_all(self, process):
        """As a power cut would: nobody gets to see another die."""
        frozen = []
        while more := [pid for pid in (process.pid, *descendants(process.pid)) if pid not in frozen]:
            frozen += more
            _signal_each(more, signal.SIGSTOP)
        _signal_each(frozen, signal.SIGKILL)
        process.wait()
        wait_until(lambda: not any(map(is_alive, frozen)))

    def close(self):
        self.open()
        super().close()
        for engine in self._engines.values():
            engine.dispose()


def _signal_each(pids, which):
    for pid in pids:
        try:
            os.kill(pid, which)
        except ProcessLookupError:
            continue
