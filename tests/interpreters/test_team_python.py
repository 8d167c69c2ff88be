"""DAG files and tasks in the interpreter of [turnout] python."""

import json
import sys

import pytest
from team_environment import TeamEnvironment, contents

from turnout import __version__

PROVIDER = "apache_airflow_providers_acme"
PACKAGE = """
    from airflow.plugins_manager import AirflowPlugin
    from airflow.policies import hookimpl
    from airflow.secrets import BaseSecretsBackend

    def shout(text): return text.upper()

    class Plugin(AirflowPlugin):
        name, macros = "acme", [shout]

    class Vault(BaseSecretsBackend):
        def get_config(self, key): return f"{key} from the vault"

    @hookimpl
    def task_policy(task): task.owner = "policy"
"""
DAG = """
    import importlib.util, subprocess
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import ExternalPythonOperator, PythonVirtualenvOperator
    from airflow.providers.acme import NAME
    from airflow.sdk import Param

    WHOSE = "import sys, airflow.sdk; print(sys.prefix, airflow.sdk.DAG.__module__.partition('.')[0])"

    def output(*command, **options):
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout.strip()

    def found():
        import importlib.util, sys
        return [name for name in ("airflow", "turnout", "msgspec", "acme") if importlib.util.find_spec(name)]

    def whose():
        import acme, airflow.sdk
        return airflow.sdk.DAG.__module__.partition(".")[0]

    with DAG("d", params={"n": Param(1, type="integer")}):
        @task
        def inside(task=None):
            import sitecustomize, yaml
            servers = [name for name in ("fastapi", "click", "pytest") if importlib.util.find_spec(name)]
            return [sys.prefix, NAME, task.owner, yaml.__version__, sitecustomize.TEAMS, servers]

        @task
        def children():
            return [output(sys.executable, "-c", WHOSE), output("airflow", "version")]

        @task
        def large():
            return "x" * 3_000_000

        inside(), children(), task(lambda text: len(text), task_id="size")(large())
        BashOperator(task_id="macro", bash_command="echo {{ macros.acme.shout('hi') }}")
        BashOperator(task_id="python", bash_command=f'PYTHONPATH=/nowhere python -c "{WHOSE}"')
        BashOperator(task_id="dbt", bash_command="dbt", env={"ONLY": "this"})
        BashOperator(task_id="airflow", bash_command="airflow config get-value core dags_folder", env={})
        BashOperator(task_id="by_path", bash_command=f"{sys.prefix}/bin/airflow version")
        BashOperator(task_id="as_module", bash_command="python -m airflow version")
        ExternalPythonOperator(task_id="other", python=HERE / "other/bin/python", python_callable=found)
        PythonVirtualenvOperator(task_id="sharing", python_callable=whose, system_site_packages=True)
"""


@pytest.fixture
def team(turnout):
    team = TeamEnvironment(turnout.folder / "team")
    team.install("apache_airflow", "2.11.2", {"airflow/__init__.py": "WHOSE = 'real'"})
    team.add_command("airflow", "from airflow.__main__ import main; main()")
    team.add_command("dbt", "import sys, airflow.sdk; print(sys.prefix)")
    provider = {"airflow/providers/acme/__init__.py": "NAME = 'provider'\ndef info(): return {}"}
    team.install(PROVIDER, "1.2", provider, "[apache_airflow_provider]\ninfo = airflow.providers.acme:info")
    entry_points = "[airflow.plugins]\nacme = acme:Plugin\n[airflow.policy]\nacme = acme"
    team.install("acme", "1.0", {"acme/__init__.py": PACKAGE}, entry_points)
    team.install("PyYAML", "6.0", {"yaml.py": "__version__ = 'theirs'"})
    team.install("hooks", "1", {"sitecustomize.py": "TEAMS = 'ran'", "early.pth": "import early", "early.py": ""})
    turnout.set("turnout", "python", team.folder.name)
    return team


def test_tasks_and_their_children_get_the_teams_packages_and_our_airflow_and_write_nothing_there(turnout, team):
    TeamEnvironment(turnout.folder / "other")
    before, prefix = contents(team.folder), str(team.folder)

    run = turnout.run(DAG)

    assert run.state == "success", run.logs
    del run.values["large"]
    assert run.values == {
        "inside": [prefix, "provider", "policy", "theirs", "ran", []],
        "children": [f"{prefix} turnout", turnout("version").stdout.strip()],
        "size": 3_000_000,
        "macro": "HI",
        "python": f"{prefix} turnout",
        "dbt": prefix,
        "airflow": str(turnout.home / "dags"),
        "by_path": run.values["children"][1],
        "as_module": run.values["children"][1],
        "other": [],
        "sharing": "turnout",
    }
    assert __version__ in run.values["by_path"]
    assert contents(team.folder) == before
    assert turnout("-c", "import airflow; print(airflow.WHOSE)", program=team.python).stdout == "real\n"


def test_commands_look_at_the_teams_packages(turnout, team):
    turnout.set("secrets", "backend", "acme.Vault")
    turnout.set("smtp", "smtp_password_secret", "mail")

    assert [each["package_name"] for each in turnout.rows("providers", "list")] == [PROVIDER.replace("_", "-")]
    assert [each["name"] for each in turnout.rows("plugins")] == ["acme"]
    assert turnout("config", "get-value", "smtp", "smtp_password").stdout == "mail from the vault\n"


def test_a_provider_is_not_installed_there_or_where_no_dag_would_find_it(turnout, team):
    before = contents(team.folder)

    refused = turnout("providers", "install", "postgres", exits=1).stderr
    missing = turnout("run", turnout.write("import airflow.providers.postgres"), exits=2).stderr

    assert "[turnout] python" in refused
    assert "install apache-airflow-providers-postgres" in refused
    assert "install apache-airflow-providers-postgres" in missing
    assert contents(team.folder) == before


@pytest.mark.parametrize("command", ["scheduler", "standalone", "celery worker", "run dag.py", "check dag.py"])
def test_a_missing_interpreter_stops_what_would_load_a_file(turnout, command):
    turnout.set("turnout", "python", "/no/such/python")
    turnout.write('DAG("d")')

    done = turnout(*command.split(), exits=None)

    assert done.returncode
    assert "/no/such/python: there is no such file" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_command_that_loads_no_file_needs_no_interpreter(turnout):
    turnout.set("turnout", "python", "/no/such/python")

    assert json.loads(turnout("pools", "list", "-o", "json").stdout)


def test_naming_the_servers_own_environment_makes_no_folder(turnout):
    turnout.set("turnout", "python", sys.prefix)

    assert turnout.run('with DAG("d"): task(lambda: 1, task_id="one")()').values == {"one": 1}
    assert not (turnout.home / "runtime").exists()
