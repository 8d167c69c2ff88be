"""The commands that call user code call it in the team's interpreter."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from harness import BIN, wait_until
from team_environment import TeamEnvironment

ACME = """
    from airflow.hooks.base import BaseHook
    from airflow.secrets import BaseSecretsBackend

    class Vault(BaseSecretsBackend):
        def get_variable(self, key):
            print("not part of the value")
            return "from the vault" if key == "region" else None

    class Hook(BaseHook):
        conn_name_attr = "conn_id"

        def __init__(self, conn_id):
            self.password = self.get_connection(conn_id).password

        def test_connection(self):
            return False, f"{self.password} is wrong"

    def info():
        hook = {"connection-type": "acme", "hook-class-name": "acme.Hook"}
        return {"package-name": "acme", "connection-types": [hook]}
"""
DAG = """
    import acme
    from airflow.sdk import Variable

    with DAG("d"):
        @task
        def t(text):
            stored = Variable.get("stored")
            breakpoint()
            # After `continue`, pdb takes Ctrl-C for itself.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            print("asleep")
            time.sleep(600)

        t("{{ var.value.stored }} in " + sys.prefix)
"""


@pytest.fixture
def team(tmp_path):
    environment = TeamEnvironment(tmp_path / "team")
    environment.install("acme", "1", {"acme.py": ACME}, "[apache_airflow_provider]\nprovider_info = acme:info\n")
    environment.install("apache_airflow", "2.11.2", {"airflow/__init__.py": "raise SystemExit('real Airflow')"})
    return environment


def test_a_secrets_backend_and_a_hook_that_only_the_team_has(turnout, team):
    turnout("connections", "add", "shop", "--conn-uri", "acme://me:open-sesame@shop")
    turnout.set("turnout", "python", team.folder)
    turnout.set("secrets", "backend", "acme.Vault")

    assert turnout("variables", "get", "region").stdout == "from the vault\n"
    assert turnout("connections", "test", "shop", exits=1).stderr == "Connection failed! *** is wrong\n"
    turnout.set("turnout", "python", turnout.folder / "gone/python")
    assert "gone/python: there is no such file" in turnout("variables", "get", "region", exits=1).stderr


def test_a_task_is_rendered_and_debugged_on_a_terminal_in_the_interpreter_of_its_source(turnout, team):
    turnout.set("source_sales", "path", turnout.write(DAG, "sales/dag.py").parent)
    turnout.set("source_sales", "python", team.folder)
    turnout("variables", "set", "stored", "kept")
    assert json.loads(turnout("tasks", "render", "d", "t", "--json").stdout)["op_args"] == [f"kept in {team.folder}"]

    ours, terminal = pty.openpty()
    command = [BIN / "turnout", "tasks", "test", "d", "t"]
    process = subprocess.Popen(command, env=turnout.env, preexec_fn=lambda: os.login_tty(terminal))
    shown = bytearray()

    def type_after(prompt, text):
        while prompt not in shown:
            shown.extend(os.read(ours, 4096))
        os.write(ours, text)

    try:
        type_after(b"(Pdb)", b"p stored.upper()\n")
        type_after(b"'KEPT'", b"continue\n")
        type_after(b"asleep", b"\x03")
        type_after(b"ended as failed", b"")
        assert process.wait() == 1
    finally:
        process.kill()
        os.close(ours)
        os.close(terminal)


def test_python_is_the_teams_with_its_arguments_status_and_signals(turnout, team):
    turnout.set("source_sales", "path", turnout.folder / "sales")
    turnout.set("source_sales", "python", team.folder)
    code = "import sys; from airflow.models import Variable; print(sys.prefix, Variable.get('k', 0), *sys.argv[1:])"

    done = turnout("python", "--source", "sales", "-Wignore", "-c", f"{code}; exit(7)", "--source", "-h", exits=7)

    assert done.stdout == f"{team.folder} 0 --source -h\n"
    assert "would not find Turnout" in turnout("python", "-uI", "-c", "1", exits=1).stderr
    assert "Did you mean 'sales'" in turnout("python", "--source", "sale", exits=1).stderr
    sleeper = turnout.start("python", "-uc", f"{code}; import time; time.sleep(600)")
    assert wait_until(lambda: "\n" in sleeper.out.read_text()) and sleeper.out.read_text() == f"{sys.prefix} 0\n"
    sleeper.terminate()
    assert sleeper.wait() == -signal.SIGTERM


def test_a_suite_that_sets_its_own_home_leaves_the_real_settings_behind(turnout):
    turnout.write("[core]\nparallelism = 5\n", "home/airflow.cfg", prelude="")
    turnout.env["AIRFLOW_HOME"] = turnout.env.pop("TURNOUT_HOME")
    code = "import os; os.environ['AIRFLOW_HOME'] = 'other'; from airflow.configuration import conf"
    assert turnout("python", "-c", f"{code}; print(conf.get('core', 'parallelism'))").stdout == "32\n"


def test_a_script_finds_the_teams_modules_and_runs_a_dag_whatever_interpreter_is_named(turnout):
    turnout.write("RATE = 2", "home/plugins/rates.py", prelude="")
    turnout.write("SIGN = '\\N{EURO SIGN}'", "home/dags/signs.py", prelude="")
    script = turnout.write("""
        import rates, signs

        with DAG("d") as dag:
            task(lambda: print(rates.RATE, signs.SIGN), task_id="t")()
        dag.test()
    """)
    turnout.set("turnout", "python", turnout.folder / "missing")
    turnout.env["PYTHONIOENCODING"] = "ascii"
    assert r"INFO - 2 \u20ac" in turnout(script, program="python").stdout
