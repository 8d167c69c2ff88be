"""A deployment with a web server, its users, and DAGs that have something for every page."""

import functools
import itertools
import re

import httpx
from deployment import Deployment
from harness import wait_until

PASSWORD = "correct horse"
SECRET = "s3cr3t-value"
MARKUP = "<img src=x onerror=alert(1)>\"'"

DAGS = f"""
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import Label, Param, TaskGroup

MARKUP = {MARKUP!r}

with DAG("fork", tags=["sales"], params={{"arm": Param("left", enum=["left", "right"])}}):
    @task.branch
    def choose(params):
        return "left" if params["arm"] == "left" else "right"

    join = EmptyOperator(task_id="join")
    choose() >> [gated("left", "left-{{run_id}}"), gated("right", "right-{{run_id}}")] >> join

with DAG("etl", tags=["sales", "daily"], default_args={{"owner": "data"}}):
    @task
    def numbers(ti):
        print("Counting")
        ti.xcom_push("login", {{"user": "u", "password": os.environ["TEST_SECRET"]}})
        return [1, 2, 3]

    @task(retries=1, retry_delay=0)
    def flaky(ti):
        assert ti.try_number > 1, "not yet"

    doubled = task(lambda n: 2 * n, task_id="double").expand(n=numbers())
    with TaskGroup("report"):
        doubled >> BashOperator(task_id="say", bash_command="echo {{{{ run_id }}}}") >> flaky()

with DAG("hidden"):
    broken = task(lambda: 1 / 0, task_id="broken")()
    broken >> EmptyOperator(task_id="after") >> EmptyOperator(task_id="tidy", trigger_rule="all_done")

with DAG("held"):
    @task(pool="narrow")
    def hold(run_id):
        print("Before the gate")
        gate(f"hold-{{run_id}}")
        print("After the gate")
        gate(f"again-{{run_id}}")

    hold() >> EmptyOperator(task_id="last")

with DAG("daily", schedule="@daily", start_date=datetime(2100, 1, 1), description=MARKUP):
    EmptyOperator(task_id="only")

with DAG("idle", is_paused_upon_creation=True):
    EmptyOperator(task_id="first") >> EmptyOperator(task_id="second")

FORM = {{
    "count": Param(type="integer", minimum=1),
    "dry": True,
    "max_tokens": 512,
    "tables": ["a"],
    "label": Param(None, type=["null", "string"]),
    "api_token": os.environ["TEST_SECRET"],
}}
with DAG("form", params=FORM):
    command = "echo {{{{ params.api_token }}}} {{{{ params.password }}}} {{{{ ti.xcom_pull('log_in').secret }}}}"
    log_in = task(lambda params: {{"secret": params["api_token"][::-1]}}, task_id="log_in")()
    log_in >> BashOperator(task_id="show", bash_command=command)

MARKED_UP = {{MARKUP: Param(MARKUP, description=MARKUP)}}
with DAG("markup", description=MARKUP, doc_md=MARKUP, tags=[MARKUP], params=MARKED_UP):
    @task
    def shout(ti):
        print(MARKUP)
        ti.xcom_push(MARKUP, MARKUP)
        raise ValueError(MARKUP)

    shout() >> Label(MARKUP) >> BashOperator(task_id="echo", bash_command=MARKUP)
"""


def address_of(process):
    wait_until(lambda: "Turnout is at" in process.out.read_text() or process.poll() is not None)
    assert process.poll() is None, process.err.read_text()
    return wait_until(lambda: re.search(r"Turnout is at (\S+)\n", process.out.read_text()))[1]


class Site(Deployment):
    def serve(self):
        self.env["TEST_SECRET"] = SECRET
        self.set("scheduler", "allowed_run_id_pattern", ".*")
        self.add_dag(DAGS)
        self.add_dag(f"raise ImportError({MARKUP!r})", "broken.py")
        self.start_server()
        wait_until(lambda: len(self.sql("SELECT 1 FROM turnout_dag_files WHERE path LIKE '%.py'")) == 2)
        self.http.post("/api/v2/pools", json={"name": "narrow", "slots": 5}).raise_for_status()
        return self

    def start_server(self):
        self.server = self.start("standalone", "--port", 0)
        self.address = address_of(self.server)
        self.passwords = {"admin": re.search(r"password (\w+)", self.server.out.read_text())[1]}
        self._numbers = itertools.count()
        self.token = functools.cache(self.new_token)
        self.http = self.client("admin")
        return self

    def add_user(self, name, role):
        self("users", "create", "--username", name, "--password", PASSWORD, "--role", role)
        self.passwords[name] = PASSWORD

    def new_token(self, name):
        """A user that does not exist yet is made, with the role of that name."""
        if name not in self.passwords:
            self.add_user(name, name)
        reply = httpx.post(f"{self.address}/auth/token", json={"username": name, "password": self.passwords[name]})
        assert reply.status_code == 201, reply.text
        return reply.json()["access_token"]

    def client(self, name=None):
        headers = {"Authorization": f"Bearer {self.token(name)}"} if name else {}
        return httpx.Client(base_url=self.address, headers=headers, timeout=60, verify=False, trust_env=False)

    def new_id(self):
        return f"r{next(self._numbers)}"

    def begin(self, dag_id, run_id=None, **body):
        body = {"logical_date": None, "dag_run_id": run_id or self.new_id()} | body
        reply = self.http.post(f"/api/v2/dags/{dag_id}/dagRuns", json=body)
        assert reply.status_code == 200, reply.text
        return body["dag_run_id"]

    def finished(self, dag_id, run_id=None, **body):
        """Runs a DAG to its end, and gives the id of the run."""
        run_id = self.begin(dag_id, run_id, **body)
        if dag_id == "fork":
            self.open(f"left-{run_id}")
        self.ended(run_id, dag_id)
        return run_id

    def close(self):
        super().close()
        assert "Exception in ASGI application" not in self.server.out.read_text(), self.server.out.read_text()
