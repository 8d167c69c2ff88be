"""The warning about settings that have been changed and are not acted on."""

import json
import re
from pathlib import Path

import pytest
from harness import ROOT

from turnout import settings
from turnout.airflow_defaults import is_stock
from turnout.scheduler import ignored_settings

# From Airflow 2.5.0, 2.5.3 and the last release of each minor version up to 3.3, with the common providers of its time.
STOCK = json.loads(Path(__file__).with_name("stock.json").read_text())
WEB_CONFIG = '''"""Words."""
from __future__ import annotations
import os
from flask_appbuilder.const import AUTH_DB
basedir = os.path.abspath(os.path.dirname(__file__))
WTF_CSRF_ENABLED = True
AUTH_TYPE = AUTH_DB
'''


def configure(text, name="airflow.cfg"):
    (settings.made_home() / name).write_text(text)
    settings.read_again()


def shown(**options):
    return [each.shown for each in ignored_settings.find(**options)]


@pytest.mark.parametrize("choice", range(3))
def test_what_real_airflow_writes_is_stock(choice):
    lines = []
    for section, options in STOCK.items():
        assert max(map(len, options.values()), default=0) <= 3
        chosen = {key: values[choice % len(values)] for key, values in options.items() if values}
        lines += [f"[{section}]", *(f"{key} = {value}".replace("\n", "\n  ") for key, value in chosen.items())]
    configure("\n".join(lines))
    configure(WEB_CONFIG, "webserver_config.py")

    assert shown() == []
    changed = [name for name in settings.in_config_file() if not is_stock(*name, settings.unfetched(*name))]
    assert changed == []


def test_a_stock_value_may_depend_on_the_version_and_the_home():
    assert [is_stock("scheduler", "catchup_by_default", "true", major=each) for each in (2, 3)] == [True, False]
    folders = [is_stock("core", "dags_folder", f"/{each}/dags", home=Path("/home")) for each in ("home", "repo")]
    assert folders == [True, False]
    assert [is_stock(section, "workers", "1") for section in ("api", "webserver")] == [True, False]
    assert [is_stock("core", "dag_concurrency", each) for each in ("16", "16.0", "17", "")] == [
        True,
        True,
        False,
        False,
    ]
    assert not is_stock("operators", "default_owner", "Airflow")


def test_changes_are_found_under_the_name_that_holds(monkeypatch):
    configure(
        "[scheduler]\nstatsd_on = True\nrunning_metrics_interval = 1\nmax_tis_per_query = 99\n"
        "[core]\nload_examples = False\ndag_concurrency = 3\nauth_manager = team.Sso\nmulti_team = True\n"
        "[api]\nauth_backends = airflow.api.auth.backend.basic_auth, airflow.api.auth.backend.session\n"
        "[kubernetes]\nin_cluster = False\nnamespace = etl\n"
        "[logging]\nremote_logging = True\n[billing]\ncurrency = EUR\n[source.team]\npath = /dags\n"
    )
    monkeypatch.setenv("AIRFLOW__SCHEDULER__MAX_TIS_PER_QUERY", "16")
    monkeypatch.setenv("AIRFLOW__COMMON_IO__STATE_STORE_OBJECTSTORAGE_THRESHOLD", "1")
    monkeypatch.setenv("AIRFLOW__FAB__AUTH_BACKENDS", "airflow.api.auth.backend.deny_all")

    assert shown() == [
        "[core] multi_team = True",
        "[common.io] state_store_objectstorage_threshold = 1",
        "[core] auth_manager = team.Sso",
        "[fab] auth_backends = airflow.api.auth.backend.deny_all",
        "[kubernetes] namespace = etl",
        "[scheduler] running_metrics_interval = 1",
    ]
    assert [each.key for each in ignored_settings.find() if each.changes_tasks] == ["multi_team"]


def test_a_slip_is_told_what_was_meant():
    configure("[turnout]\ndialects = 2\n[scheduler]\nparallelism = 8\n[schedular]\ncatchup_by_default = True\n")
    assert [each.instead.partition("mean ")[2] for each in ignored_settings.find()] == [
        "[scheduler] catchup_by_default?",
        "[core] parallelism?",
        "[turnout] dialect?",
    ]


def test_no_secret_is_shown_and_no_command_is_run(monkeypatch, tmp_path):
    configure(
        f"[sentry]\nsentry_dsn =\nsentry_dsn_cmd = touch {tmp_path}/hunter22\n[webserver]\nsecret_key = hunter22\n"
        "[elasticsearch]\nhost = https://me:hunter22@logs\n[core]\npin = hunter22\nfernet_key_cmd = false\n"
        '[openlineage]\ntransport = {"auth": "hunter22"}\n'
    )
    configure(f"{WEB_CONFIG}AUTH_TYPE = AUTH_LDAP\nAUTH_LDAP_BIND_PASSWORD = 'hunter22'\n1 / 0", "webserver_config.py")
    monkeypatch.setenv("AIRFLOW__CELERY__RESULT_BACKEND_SECRET", "hunter22")

    (warning,) = ignored_settings.warnings(foreground=False)

    keys = ["result_backend_secret", "pin", "host", "transport", "sentry_dsn_cmd", "config_file", "secret_key"]
    assert [each.key for each in ignored_settings.find()] == keys
    assert "which has AUTH_TYPE, AUTH_LDAP_BIND_PASSWORD and code of yours" in warning
    assert "hunter22" not in warning
    assert not (tmp_path / "hunter22").exists()


def test_a_team_with_oauth_is_pointed_to_single_sign_on():
    configure(f"{WEB_CONFIG}AUTH_TYPE = AUTH_OAUTH\nOAUTH_PROVIDERS = [{{'name': 'okta'}}]", "webserver_config.py")
    (found,) = ignored_settings.find()
    assert "set [turnout] oidc_issuer, oidc_client_id and oidc_client_secret from OAUTH_PROVIDERS" in found.instead


def test_a_scheduler_warns_once_as_the_docs_show_and_a_run_only_of_what_changes_tasks(turnout):
    for name in (
        "core.enable_xcom_pickling=True",
        "core.paralelism=8",
        "sentry.sentry_on=True",
    ):
        turnout.set(*re.split("[.=]", name))
    documented = re.search(r"```text\n(.*?)```", (ROOT / "docs/settings.md").read_text(), flags=re.DOTALL)[1]

    assert turnout("scheduler", "-n", 1).stdout.count(f"WARNING - {documented}") == 1
    logs = turnout.run("with DAG('d'):\n    task(lambda: 1, task_id='t')()").logs
    assert ("enable_xcom_pickling" in logs, "sentry" in logs) == (True, False)
