"""Turnout and Airflow as running services, behind the commands and the few queries that they have in common."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import sqlalchemy
from common import FRAMES, TURNOUT, call, environment, fresh_home
from harness import wait_until
from servers import Redis, free_port, running_postgres

AIRFLOW = ["apache-airflow[postgres]==3.3.2", "psycopg2-binary", *FRAMES]
PATIENCE_SECONDS = 3600


class Site:
    services: list[list[str]]
    count_dags: str
    count_retried: str
    # The state of a run, and when it was queued.
    select_run: str
    # When each successful task of a run began and ended.
    select_tasks: str
    select_result: str

    def __init__(self, command: object, env: dict[str, str], url: str) -> None:
        self.command, self.env = command, env
        self.home = Path(env["AIRFLOW_HOME"])
        self.dags = self.home / "dags"
        self.processes: list[subprocess.Popen] = []
        self.engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self("db", "migrate")

    def __call__(self, *args: object) -> str:
        return call(self.env, self.command, *args)

    def sql(self, query: str, **values: object) -> list[tuple]:
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.execute(sqlalchemy.text(query), values)]

    @contextmanager
    def running(self) -> Iterator[None]:
        with (self.home / "services.log").open("a") as log:
            options = {"env": self.env, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes = [subprocess.Popen([self.command, *service], **options) for service in self.services]
        try:
            yield
        finally:
            family = self.family()
            for process in self.processes:
                process.send_signal(signal.SIGTERM)
            for leftover in psutil.wait_procs(family, timeout=15)[1]:
                with suppress(psutil.NoSuchProcess):
                    leftover.kill()

    def family(self) -> list[psutil.Process]:
        """With those that have outlived their parents, as a fork server with more libraries does."""
        heads = [psutil.Process(process.pid) for process in self.processes if process.poll() is None]
        for orphan in psutil.Process(1).children():
            with suppress(psutil.Error):
                heads += [orphan] * (orphan.environ().get("AIRFLOW_HOME") == str(self.home))
        return list({each for head in heads for each in (head, *head.children(recursive=True))})

    def megabytes(self) -> float:
        return self._total(lambda process: process.memory_full_info().pss) / 1e6

    def processor_seconds(self) -> float:
        """With those of the children that have ended."""
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        amounts = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                amounts.append(measure(process))
        return sum(amounts)

    def await_start(self) -> float:
        """Gives the moment from which it is timed. Call it as soon as the services are started."""
        return time.monotonic()

    def await_dags(self, count: int) -> None:
        wait_until(lambda: self.sql(self.count_dags)[0][0] >= count, PATIENCE_SECONDS, pause=0.2)

    def run(self, dag_id: str) -> tuple[str, float]:
        """Gives the run's id, and when it was queued."""
        self("dags", "trigger", dag_id, "-r", run_id := os.urandom(4).hex())
        over = f"{self.select_run} AND state IN ('success', 'failed')"
        ((state, queued_at),) = wait_until(lambda: self.sql(over, run_id=run_id), PATIENCE_SECONDS, pause=0.5)
        assert state == "success", (self.home / "services.log").read_text()[-2000:]
        return run_id, float(queued_at)


class TurnoutSite(Site):
    services = [["scheduler"]]  # noqa: RUF012
    count_dags = "SELECT count(*) FROM turnout_dags"
    count_retried = "SELECT count(*) FROM turnout_tasks WHERE try_number > 1"
    select_run = "SELECT state, queued_at FROM turnout_runs WHERE run_id = :run_id"
    select_tasks = """
        SELECT t.started_at, t.ended_at FROM turnout_tasks t JOIN turnout_runs r ON r.id = t.run
        WHERE run_id = :run_id AND t.state = 'success'
    """
    select_result = """
        SELECT value FROM turnout_xcoms x JOIN turnout_runs r ON r.id = x.run
        WHERE run_id = :run_id AND task_id = :task_id AND key = 'return_value'
    """


class AirflowSite(Site):
    services = [  # noqa: RUF012
        ["api-server"],
        ["scheduler", "--skip-serve-logs"],
        ["dag-processor"],
        ["triggerer", "--skip-serve-logs"],
    ]
    count_dags = "SELECT count(*) FROM serialized_dag"
    count_retried = "SELECT count(*) FROM task_instance WHERE try_number > 1"
    select_run = "SELECT state, extract(epoch FROM queued_at) FROM dag_run WHERE run_id = :run_id"
    select_tasks = """
        SELECT extract(epoch FROM start_date), extract(epoch FROM end_date) FROM task_instance
        WHERE run_id = :run_id AND state = 'success'
    """
    select_result = """
        SELECT CAST(value AS text) FROM xcom WHERE run_id = :run_id AND task_id = :task_id AND key = 'return_value'
    """

    def await_start(self) -> float:
        """It can run no task until its API answers, and is not charged for that time."""

        def answers() -> bool:
            with suppress(httpx.TransportError):
                return httpx.get(f"{self.env['AIRFLOW__API__BASE_URL']}/api/v2/version", trust_env=False).is_success
            return False

        wait_until(answers, PATIENCE_SECONDS, pause=0.2)
        return time.monotonic()


@contextmanager
def turnout(**more: str) -> Iterator[Site]:
    with fresh_home() as env:
        yield TurnoutSite(TURNOUT, env | more, f"sqlite:///{env['AIRFLOW_HOME']}/turnout.db")


@contextmanager
def cluster(schedulers: int = 1, workers: int = 2) -> Iterator[Site]:
    """Turnout on PostgreSQL and Redis."""
    with running_postgres(durable=True) as postgres, fresh_home() as env, ExitStack() as stack:
        uri, broker = postgres.new_database().uri, Redis(Path(env["AIRFLOW_HOME"])).start()
        stack.callback(broker.stop)
        env |= {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": uri,
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CELERY__BROKER_URL": broker.url,
        }
        site = TurnoutSite(TURNOUT, env, uri.replace("postgresql:", "postgresql+psycopg:"))
        site.services = [["scheduler"]] * schedulers + [["celery", "worker", "-H", f"w{n}"] for n in range(workers)]
        yield site


@contextmanager
def airflow(**more: str) -> Iterator[Site]:
    """On PostgreSQL with its LocalExecutor. Its default of 32 worker processes would swamp a small machine."""
    programs, port = environment("airflow", *AIRFLOW), free_port()
    with ExitStack() as stack:
        uri = stack.enter_context(running_postgres(durable=True)).new_database().uri
        env = stack.enter_context(fresh_home()) | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONWARNINGS": "ignore",
            "TMPDIR": stack.enter_context(tempfile.TemporaryDirectory()),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": uri.replace("postgresql:", "postgresql+psycopg2:"),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__PARALLELISM": "6",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        }
        yield AirflowSite(programs / "airflow", env | more, uri.replace("postgresql:", "postgresql+psycopg:"))
