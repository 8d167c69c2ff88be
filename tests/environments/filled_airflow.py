"""Installations that real Airflow has filled, by running the DAGs in `filled/dags`.

| DAG | Its runs |
|---|---|
| ledger | 1 to 3 January 2024, with the balances 10, 20 and 30. Raise the Variable `last_day` for more. |
| invoices | 3 January. It waits for `ledger`. |
| rules | A branch, a short circuit, a skip, a failure with a note, a retry, and a setup with its teardown. |
| mapped | A mapped task, a mapped group and an empty map. |
| orders, customers, report | `report` ran once for both assets. `orders` has run again since. |
| values | A run with conf and a note, and XComs of several types. On Airflow 2, one is pickled. |
| marked, cleared | A failed task was marked success. A task was cleared, and ran again. |
| unfinished | One run is running, and one is queued. |
| changed, deleted | The file was changed, or deleted, after the run. |

A run that was triggered has the id `first` or `second`. A user's password is the name and `-password`.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography.fernet import Fernet
from harness import wait_until
from servers import free_port

FILES = Path(__file__).parent / "filled"
INSTALLATIONS = {
    "2.5-sqlite": ("2.5.3", "sqlite"),
    "2.7-sqlite": ("2.7.3", "sqlite"),
    "2.9-sqlite": ("2.9.3", "sqlite"),
    "2.11-sqlite": ("2.11.2", "sqlite"),
    "2.11-postgres": ("2.11.2", "postgres"),
    "2.11-mysql": ("2.11.2", "mysql"),
    "3.0-sqlite": ("3.0.6", "sqlite"),
    "3.1-sqlite": ("3.1.8", "sqlite"),
    "3.2-sqlite": ("3.2.0", "sqlite"),
    "3.3-sqlite": ("3.3.2", "sqlite"),
    "3.3-postgres": ("3.3.2", "postgres"),
}
IN_CI = ("2.11-postgres", "3.3-sqlite")
SECONDS_TO_FILL = 800
USERS_OF_AIRFLOW_3 = {"admin": "admin", "op": "op", "viewer": "viewer", "user": "user"}
# These stay out of airflow.cfg, which is to be as a team's would be.
WHILE_FILLING = {
    "core__parallelism": 3,
    "core__min_serialized_dag_update_interval": 0,
    "core__min_serialized_dag_fetch_interval": 0,
    "core__dagbag_import_timeout": 300,
    "scheduler__scheduler_idle_sleep_time": 0.3,
    "scheduler__schedule_after_task_execution": False,
    "usage_data_collection__enabled": False,
}
# A file is parsed again only when it changes.
WHILE_FILLING_2 = {"scheduler__min_file_process_interval": 3600, "scheduler__dag_dir_list_interval": 1}
WHILE_FILLING_3 = {"dag_processor__min_file_process_interval": 3600, "dag_processor__refresh_interval": 1}


def installation(name):
    """A parameter for the fixture `filled`. Its tests go to one worker, which fills it once."""
    return pytest.param(name, marks=[pytest.mark.xdist_group(name), *([] if name in IN_CI else [pytest.mark.large])])


def only(*names):
    return pytest.mark.parametrize("filled", [installation(name) for name in names], indirect=True)


@dataclass(frozen=True)
class FilledAirflow:
    version: str
    python: Path
    home: Path
    database_url: str

    @property
    def options(self):
        """For `turnout migrate`."""
        return ["--airflow-home", self.home, "--python", self.python]

    @property
    def ledger(self):
        """What `ledger` has written. It appends to the file of this name in the folder $LEDGER_FOLDER."""
        return self.home / "ledger.txt"

    @property
    def env(self):
        """For running Airflow. Its environment is shared, so bytecode goes beside it."""
        unwanted = ("AIRFLOW", "TURNOUT", "PYTHON")
        return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)} | {
            "AIRFLOW_HOME": str(self.home),
            "LEDGER_FOLDER": str(self.home),
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPYCACHEPREFIX": f"{self.python.parents[1]}.bytecode",
            "PYTHONWARNINGS": "ignore",
            "DO_NOT_TRACK": "1",
            "SCARF_NO_ANALYTICS": "true",
        }

    def airflow(self, *args, **settings):
        """Runs its command. A setting is named as in `core__load_examples`."""
        command = [self.python.with_name("airflow"), *args]
        done = subprocess.run(command, env=self.env | _variables(settings), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def set(self, **settings):
        """Changes lines of airflow.cfg. Each key must be in one section only."""
        text = (file := self.home / "airflow.cfg").read_text()
        for key, value in settings.items():
            text, count = re.subn(rf"(?m)^{key} =.*$", f"{key} = {value}", text)
            assert count == 1, key
        file.write_text(text)


def new_airflow(version, environment, home, database_url=None):
    """It has its tables and an airflow.cfg that it wrote, and no DAGs. With no URL it is on SQLite, in the home."""
    home.mkdir(parents=True)
    made = FilledAirflow(version, environment / "bin/python", home, database_url or f"sqlite:///{home}/airflow.db")
    command = "upgrade" if version.startswith(("2.5.", "2.6.")) else "migrate"
    made.airflow("db", command, database__sql_alchemy_conn=made.database_url, core__load_examples=False)
    made.set(sql_alchemy_conn=made.database_url, load_examples=False)
    if version.startswith("2.5."):
        # It writes no key of its own.
        made.set(fernet_key=Fernet.generate_key().decode())
    if database_url:
        made.set(executor="LocalExecutor")
    return made


def fill(version, environment, home, database_url=None):
    """Airflow has stopped when this returns. What its services printed is in a folder beside the home."""
    made = new_airflow(version, environment, home, database_url)
    for folder in ("dags", "plugins"):
        shutil.copytree(FILES / folder, home / folder, ignore=shutil.ignore_patterns("__pycache__"))
    if version.startswith("2.5."):
        rules = home / "dags/rules.py"
        rules.write_text(re.sub(r".*as_teardown.*\n", "", rules.read_text()))
    is_2 = version.startswith("2.")
    env = made.env | _variables(WHILE_FILLING) | (_prepare_2(made) if is_2 else _prepare_3(made))
    (output := home.with_name(f"{home.name}-output")).mkdir()
    airflow, processes = made.python.with_name("airflow"), {}

    with ExitStack() as stack:

        def start(name, *command):
            processes[name] = stack.enter_context(_running(command, env, output / name))

        def wait_for(condition):
            wait_until(lambda: condition() or any(p.poll() is not None for p in processes.values()), SECONDS_TO_FILL)
            ended = [name for name, process in processes.items() if process.poll() is not None]
            assert condition(), [(output / name).read_text()[-5000:] for name in ended]

        if not is_2:
            # On SQLite, one server for both can block on a lock that one of its own requests holds.
            for app, url in [("core", "API__BASE_URL"), ("execution", "CORE__EXECUTION_API_SERVER_URL")]:
                listening = ["--host", "127.0.0.1", "--port", str(urlsplit(env[f"AIRFLOW__{url}"]).port)]
                start(f"{app}-api", airflow, "api-server", "--workers", "1", "--apps", app, *listening)
        start("user", made.python, FILES / "use_airflow.py")
        wait_for((home / "ready").exists)
        (home / "ready").unlink()
        start("scheduler", airflow, "scheduler", "--skip-serve-logs")
        if not is_2:
            start("dag-processor", airflow, "dag-processor")
        wait_for(lambda: processes["user"].poll() == 0)
    return made


def _prepare_2(made):
    env = _variables(WHILE_FILLING_2) | {"PUSH_A_PICKLE": "1"}
    if made.database_url.startswith("sqlite") and made.version.startswith("2.11."):
        # SequentialExecutor starts Python twice for each task.
        env |= {"_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1"}
        patient = f"{made.database_url}?timeout=120"
        env |= _variables({"core__executor": "LocalExecutor", "database__sql_alchemy_conn": patient})
    return env


def _prepare_3(made):
    made.set(simple_auth_manager_users=",".join(f"{name}:{role}" for name, role in USERS_OF_AIRFLOW_3.items()))
    passwords = {name: f"{name}-password" for name in USERS_OF_AIRFLOW_3}
    (made.home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(passwords))
    settings = {
        "api__base_url": f"http://127.0.0.1:{free_port()}",
        "core__execution_api_server_url": f"http://127.0.0.1:{free_port()}/execution/",
        "workers__execution_api_timeout": 120,
    }
    if made.database_url.startswith("sqlite"):
        settings["database__sql_alchemy_conn"] = f"{made.database_url}?timeout=120"
    return _variables(WHILE_FILLING_3 | settings)


def _variables(settings):
    return {f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def _running(command, env, log):
    with log.open("w") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        process = subprocess.Popen(command, env=env, cwd=log.parent, **options)
    try:
        yield process
    finally:
        # Asked first, since Airflow 2's scheduler has children in other process groups.
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
