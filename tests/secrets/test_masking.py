import json

import pytest

LEAKY = """
    import logging
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import Connection, Variable
    from airflow.sdk.exceptions import AirflowSkipException
    from airflow.sdk.log import mask_secret

    with DAG("leaky"):
        @task
        def talk():
            connection = Connection.get("db")
            print("uri", connection.get_uri())
            logging.warning("fields %r", Variable.get("settings", deserialize_json=True))
            mask_secret("hush" + "-by-hand")
            print("own", "hush" + "-by-hand", file=sys.stderr)
            raise ValueError(f"refused {connection.password}") from KeyError(connection.extra_dejson["token"])

        @task
        def skip():
            raise AirflowSkipException("x" * 1995 + Variable.get("api_key"))

        talk(), skip()
        BashOperator(task_id="shell", bash_command="echo {{ var.value.api_key }} {{ conn.db.login }}; echo done")
"""


@pytest.fixture
def secrets(turnout):
    variables = {"api_key": "hush-key", "settings": {"region": "north", "password": "hush-nested"}}
    turnout("variables", "import", turnout.write(json.dumps(variables), "variables.json", prelude=""))
    turnout("connections", "add", "db", "--conn-uri", "postgres://reader:hush%2Fw%40rd@host?token=hush-token&mode=ro")


def test_logs_tracebacks_and_reasons(turnout, secrets):
    run = turnout.run(LEAKY)

    stored = b"".join(path.read_bytes() for path in turnout.home.rglob("*.log"))
    assert "hush" not in run.logs + json.dumps(run.json) + stored.decode()
    assert "uri postgres://reader:***@host/?token=***&mode=ro" in run.logs
    assert "fields {'region': 'north', 'password': '***'}" in run.logs
    assert "own ***" in run.logs
    assert "KeyError: '***'" in run.logs
    assert "INFO - *** reader" in run.logs
    assert "refused ***" in run.reasons["talk"]


def test_rendered_templates_and_listings(turnout, secrets):
    turnout.add_dag(LEAKY)

    rendered = turnout("tasks", "render", "leaky", "shell", "2026-01-01").stdout
    listed = json.dumps([turnout.rows(kind, "list", "--show-values") for kind in ("variables", "connections")])

    assert "echo *** reader" in rendered
    assert "north" in listed
    assert "postgres://reader:***@host" in listed
    assert "hush" not in rendered + listed


def test_a_secret_read_at_import_is_masked_in_tasks_and_import_errors(turnout):
    turnout.env["AIRFLOW_VAR_API_KEY"] = "hush-key"
    source = """
        from airflow.sdk import Variable

        KEY = Variable.get("api_key")
        with DAG("early"):
            task(lambda: print("key", KEY), task_id="show")()
    """

    assert "INFO - key ***" in turnout.run(source).logs
    refused = turnout("run", turnout.write(source + "    int(KEY)"), exits=None)
    assert "base 10: '***'" in refused.stderr


def test_a_trigger_masks_what_it_reads(turnout):
    turnout.env["AIRFLOW_CONN_DB"] = "ftp://me:hush-word@host"
    run = turnout.run("""
        from airflow.sdk import BaseHook, BaseOperator
        from airflow.triggers.base import BaseTrigger

        class Careless(BaseTrigger):
            def serialize(self):
                return "Careless", {}

            async def run(self):
                raise PermissionError((await BaseHook.aget_connection("db")).password)
                yield

        class Waits(BaseOperator):
            def execute(self, context):
                self.defer(trigger=Careless(), method_name="execute")

        with DAG("late"):
            Waits(task_id="wait")
    """)

    assert "PermissionError: ***" in run.reasons["wait"]
    assert "hush" not in run.logs
