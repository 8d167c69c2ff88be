"""`conf`, AIRFLOW_HOME and logging, as a team's code finds them."""

import enum
import subprocess
import sys
from datetime import timedelta

import pytest

from turnout import DAG, settings
from turnout.sdk.configuration import conf
from turnout.sdk.exceptions import AirflowConfigException


@pytest.mark.parametrize(("dialect", "catchup", "syntax"), [("2", True, "regexp"), ("3", False, "glob")])
def test_defaults_follow_the_dialect(monkeypatch, dialect, catchup, syntax):
    monkeypatch.setenv("AIRFLOW__TURNOUT__DIALECT", dialect)
    assert conf.getboolean("scheduler", "catchup_by_default", fallback=not catchup) is catchup
    assert conf.get("core", "dag_ignore_file_syntax") == syntax
    assert conf.get("kubernetes", "NAMESPACE") == "default"
    assert conf.get("scheduler", "CHILD_PROCESS_LOG_DIRECTORY") == f"{settings.home()}/logs/scheduler"
    assert conf["webserver"]["base_url"] == "http://localhost:8080"


def test_reading_a_default_changes_nothing_of_ours():
    assert conf.as_dict()["scheduler"]["catchup_by_default"] == "False"
    assert (conf.get("smtp", "smtp_host"), settings.text("smtp", "smtp_host")) == ("localhost", "")
    assert DAG("d", schedule_interval="@daily").catchup is True


@pytest.mark.parametrize("given", ["KUBERNETES__NAMESPACE", "KUBERNETES_EXECUTOR__NAMESPACE"])
def test_a_moved_option_has_one_value_under_both_names(monkeypatch, given):
    monkeypatch.setenv(f"AIRFLOW__{given}", "etl")
    monkeypatch.setenv("AIRFLOW__CORE__REMOTE_LOG_CONN_ID", "logs")
    assert conf.get("kubernetes", "namespace") == conf.getsection("kubernetes_executor")["namespace"] == "etl"
    assert conf.get("logging", "remote_log_conn_id") == "logs"
    assert conf.get("core", "dag_concurrency") == "16"


def test_sections_of_a_teams_own(monkeypatch):
    settings.made_home().joinpath("airflow.cfg").write_text("[team]\nsize = 3\nformat = %%s\ndata = $PLACE/data\n")
    monkeypatch.setenv("PLACE", "/srv")
    monkeypatch.setenv("AIRFLOW__TEAM__API_TOKEN", "hunter22")
    conf.set("team", "Colour", "RED")
    colours = enum.Enum("Colours", "RED GREEN")

    team = {"api_token": "hunter22", "colour": "RED", "data": "/srv/data", "format": "%s", "size": 3}
    assert conf.getsection("team") == team
    assert (conf.has_section("team"), conf.has_section("other"), conf.getsection("other")) == (True, False, None)
    assert {"team", "core", "webserver"} <= set(conf.sections())
    assert conf.as_dict(display_source=True)["team"]["api_token"] == ("< hidden >", "env var")
    assert (conf.getenum("team", "colour", colours), conf["team"].getint("size")) == (colours.RED, 3)
    assert (conf.gettimedelta("team", "size"), conf.getint("team", "absent", fallback="4")) == (timedelta(seconds=3), 4)
    with pytest.raises(AirflowConfigException, match="colour is 'RED', but must be a whole number"):
        conf.getint("team", "colour")
    conf.remove_option("team", "colour")
    with pytest.raises(AirflowConfigException, match="colour is not set"):
        conf.get("team", "colour")


@pytest.mark.parametrize("is_set", [False, True])
def test_user_code_has_airflow_home(turnout, is_set):
    expected = str(turnout.folder / "theirs" if is_set else turnout.home)
    turnout.env |= {"AIRFLOW_HOME": expected} if is_set else {}
    result = turnout.run("""
    from airflow import configuration
    from airflow.operators.bash import BashOperator

    AT_IMPORT = [os.environ["AIRFLOW_HOME"], configuration.AIRFLOW_HOME, configuration.getint("core", "parallelism")]
    with DAG("d"):
        task(lambda: AT_IMPORT, task_id="python")()
        BashOperator(task_id="bash", bash_command="echo $AIRFLOW_HOME")
    """)
    assert result.values == {"python": [expected, expected, 32], "bash": expected}


def test_importing_airflow_turns_on_info_lines():
    script = "import logging, airflow; logging.getLogger('team').info('seen'); logging.getLogger('team').debug('not')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", "seen\n")


def test_a_teams_own_file_is_read_as_airflow_reads_it(monkeypatch, tmp_path):
    (file := tmp_path / "team.cfg").write_text(
        "[core]\nfernet_key = $FERNET_KEY\nparallelism = ${SLOTS}\n"
        "[database]\nsql_alchemy_conn = postgresql://etl:p%%40ss$UNSET@db/etl\n"
        "[logging]\nbase_log_folder = {AIRFLOW_HOME}/task-logs\n"
        "[smtp]\nsmtp_password_cmd = echo '$SLOTS'\n"
    )
    for name, value in {"AIRFLOW_CONFIG": file, "AIRFLOW_HOME": tmp_path, "FERNET_KEY": "key=", "SLOTS": 7}.items():
        monkeypatch.setenv(name, str(value))
    assert settings.integer("core", "parallelism") == 32

    monkeypatch.delenv("TURNOUT_HOME")
    monkeypatch.delenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", raising=False)
    assert (settings.integer("core", "parallelism"), settings.text("core", "fernet_key")) == (7, "key=")
    assert settings.text("database", "sql_alchemy_conn") == "postgresql://etl:p%40ss$UNSET@db/etl"
    assert settings.path("logging", "base_log_folder") == tmp_path / "task-logs"
    assert settings.text("smtp", "smtp_password") == "$SLOTS"
    assert conf.as_dict(display_source=True, display_sensitive=True)["core"]["fernet_key"] == ("key=", "airflow.cfg")
