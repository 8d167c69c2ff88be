import html
import json
import re
import shlex
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from harness import wait_until

from turnout.secrets import masking as masking_module
from turnout.secrets.redaction import redact_stored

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
            task(lambda: print("key", KEY) or os.system(f"echo raw {KEY}"), task_id="show")()
    """

    assert "INFO - key ***\nshow | raw ***" in turnout.run(source).logs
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


def test_a_secret_stays_masked_as_it_passes_from_task_to_task(turnout):
    turnout.env["AIRFLOW_CONN_DB"] = "ftp://me:hush%2Fw%C3%B6rd@host"
    run = turnout.run("""
        from urllib.parse import unquote, urlsplit
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import Connection

        with DAG("relay", params={"api_token": "hush" + "-param"}):
            @task
            def listed():
                return [Connection.get("db").get_uri()]

            @task
            def each(uri):
                print("parsed", unquote(urlsplit(uri).password))
                return len(unquote(urlsplit(uri).password))

            @task.branch
            def choose(line):
                print("line", line)
                raise ValueError(line.encode())

            @task
            def given(params):
                print("param", params["api_token"])

            each.expand(uri=listed()), given()
            choose(BashOperator(task_id="shell", bash_command="echo 'is {{ conn.db.password }}'").output)
    """)

    assert "hush" not in run.logs + json.dumps(run.reasons)
    assert all(line in run.logs for line in ("parsed ***", "line is ***", "param ***"))
    assert "b'is ***'" in run.reasons["choose"]
    assert (run.values["each[0]"], run.values["shell"]) == (9, "is hush/wörd")


def test_what_bypasses_print_is_masked_in_order_and_survives_a_crash(turnout):
    turnout.env["AIRFLOW_VAR_API_KEY"] = "hush-key"
    turnout.env["AIRFLOW_VAR_LATER_TOKEN"] = "hush-later"
    turnout.run("""
        import subprocess
        from airflow.sdk import Variable

        with DAG("raw"):
            @task
            def talk():
                key = Variable.get("api_key")
                print("one")
                os.system(f"echo two {key} >&2")
                subprocess.run(["sh", "-c", "printf 'three hush'; sleep 0.05; echo -key"])
                sys.stdout.buffer.write(f"four {Variable.get('later_token')}\\n".encode())
                subprocess.run(["sh", "-c", f"yes {key} | head -n 100000"])
                try:
                    os.wait()
                except ChildProcessError:
                    print("five")
                os.write(1, f"six {key}".encode())
                os.kill(os.getpid(), 9)

            talk()
    """)

    [log] = turnout.home.rglob("*.log")
    wait_until(lambda: "six" in log.read_text())
    assert re.search(
        r"- one\ntwo \*{3}\nthree \*{3}\nfour \*{3}\n(\*{3}\n){100000}.* five\n.*six \*{3}", log.read_text(), re.S
    )


@pytest.fixture
def masking(monkeypatch):
    monkeypatch.setattr(masking_module, "known", frozenset())
    return masking_module


def test_every_spelling_of_a_secret_is_masked(masking):
    secret = "p'é \\/+&\"ö9"
    masking.mask_secret(secret)
    forms = [
        str,
        repr,
        ascii,
        json.dumps,
        shlex.quote,
        html.escape,
        quote,
        quote_plus,
        lambda text: repr(text.encode()),
    ]
    forms += [partial(json.dumps, ensure_ascii=False), lambda text: repr(json.dumps(text).encode())]
    for form in forms:
        assert re.fullmatch(r"""b?['"]*\*\*\*['"]*""", masking.masked(form(secret)))


@pytest.mark.parametrize(
    "text",
    [
        *(json.dumps({name: "hush-hush"}) for name in ("privateKey", "accessKey", "account_key", "pwd", "credentials")),
        *(json.dumps({name: "hush-hush"}) for name in ("APIKey", "AccountKey", "db.pass", "X-Api-Key", "passWord")),
        "postgresql://etl:hush%40hush@db/sales",
        '{"brokers": ["amqp://etl:hush-hush@mq"]}',
        '{"keyfile": "{\\"private_key\\": \\"hush hush\\"}"}',
        '{"password": "hush-hush",}',
        "Server=db;Uid=etl;Pwd=hush-hush;",
        "https://example.com/?mode=ro&access_token=hush-hush",
        "user: etl\npassword: hush-hush\n",
    ],
)
def test_a_secret_in_a_variable_is_hidden_and_then_masked(masking, text):
    masking.mask_stored(text, "settings")
    assert "hush" not in redact_stored(text) + masking.masked(text)
    assert "***" in redact_stored(text) != "***"


def test_what_is_no_secret_is_left_alone(masking):
    for text in (
        "http://proxy:8080/a@b",
        '{"passenger": "Ann Smith", "token": null, "key": "sales/2026"}',
        "bypass=everything",
    ):
        masking.mask_stored(text, "settings")
        assert (redact_stored(text), masking.known) == (text, frozenset())
