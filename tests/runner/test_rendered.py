"""The rendered fields and the names of map indexes that tries store."""

import json

import pytest
from served import MARKUP, Site

pytestmark = pytest.mark.xdist_group("rendered")

DAG = f"""
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import Variable

class Login:
    def __str__(self):
        return "Login(token='from-an-object')"

class Unprintable:
    def __str__(self):
        raise ValueError

with DAG("shown"):
    @task
    def log_in():
        return {{"user": "ann", "password": "from-an-xcom"}}

    @task
    def take(*args, **kwargs):
        for each in args:
            if isinstance(each, list):
                each.clear()

    @task(map_index_template="{{{{ city }}}}")
    def visit(city):
        from airflow.sdk import get_current_context

        if city != "unnamed":
            get_current_context()["city"] = city + "\\0" * (city == "Oslo")
        assert city in ("Oslo", {MARKUP!r})

    @task.bash
    def late():
        return "echo {{{{ run_id }}}}"

    login = log_in()
    command = "echo {{{{ var.value.api_key }}}} {{{{ ti.xcom_pull('log_in').password }}}} {{{{ var.value.colour }}}}"
    login >> BashOperator(task_id="say", bash_command=command, env={{"DB_PASSWORD": "in-the-file"}})
    take.override(task_id="odd")(login, [1, float("nan")], Unprintable(), Login(), day=datetime(2026, 1, 1))
    take.override(task_id="long")(list(range(5000)), text="x" * 4005 + "{{{{ var.value.api_key }}}}" + "y" * 200)
    visit.expand(city=["Oslo", "Bern", {MARKUP!r}, "unnamed"])
    late()

with DAG("brief"):
    task(lambda day: None, task_id="note", map_index_template="day {{{{ task.op_kwargs.day }}}}").expand(day=[7])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    served = Site(tmp_path_factory.mktemp("rendered"))
    served.set("core", "max_num_rendered_ti_fields_per_task", 2)
    served.set("core", "xcom_backend", "airflow.models.xcom.BaseXCom")
    served.env |= {"AIRFLOW_VAR_API_KEY": "from-a-variable"}
    try:
        served.serve().add_dag(DAG, "rendered.py")
        served("variables", "set", "colour", "red")
        served("dags", "trigger", "shown", "--run-id", "one")
        served.ended("one", "shown")
        yield served
    finally:
        served.close()


def listed(site, version="v2", dag_id="shown", run_id="one", **query):
    reply = site.http.get(f"/api/{version}/dags/{dag_id}/dagRuns/{run_id}/taskInstances", params=query)
    return reply.raise_for_status().json()["task_instances"]


def test_fields_are_as_the_try_had_them_without_secrets(site):
    site("variables", "set", "colour", "blue")
    fields = {each["task_id"]: each["rendered_fields"] for each in listed(site)}
    assert fields == {each["task_id"]: each["rendered_fields"] for each in listed(site, "v1")}
    assert (fields["say"]["bash_command"], fields["say"]["env"]) == ("echo *** *** red", {"DB_PASSWORD": "***"})
    assert fields["odd"]["op_args"] == [
        {"user": "ann", "password": "***"},
        [1, "nan"],
        "<Unprintable>",
        "Login(token='***')",
    ]
    assert fields["odd"]["op_kwargs"] == {"day": "2026-01-01 00:00:00"}
    assert fields["late"]["bash_command"] == "echo one"
    for field in ("op_args", "op_kwargs"):
        assert fields["long"][field].startswith("Truncated.") and len(fields["long"][field]) == 4096
    assert "from-" not in json.dumps(site.sql("SELECT fields FROM turnout_rendered_fields"))
    page = site.client("Viewer").get("/dags/shown/runs/one/tasks/say?tab=fields").text
    assert "echo *** *** red" in page and "As try 1 rendered them" in page


def test_indexes_are_named_even_if_they_fail(site):
    def names(version="v2", **query):
        return [each["rendered_map_index"] for each in listed(site, version, **query) if each["task_id"] == "visit"]

    assert names() == ["Oslo\ufffd", "Bern", MARKUP, "3"]
    assert names("v1") == ["Oslo\ufffd", "Bern", MARKUP, None]
    assert names(order_by="rendered_map_index") == [MARKUP, "Bern", "Oslo\ufffd", "3"]
    assert names(rendered_map_index_pattern="ber|3") == ["Bern", "3"]
    for path in ("?task=visit", "/tasks/visit?map_index=2"):
        page = site.http.get(f"/dags/shown/runs/one{path}").text
        assert "&lt;img src=x" in page and "<img src=x" not in page
    assert "visit[1] is named 'Bern'." in site("why", "shown").stdout
    assert "Bern" in [row["rendered_map_index"] for row in site.rows("tasks", "states-for-dag-run", "shown", "one")]


def test_older_runs_keep_only_their_names_and_a_clearing_keeps_neither(site):
    runs = [site.finished("brief") for _ in range(3)]

    def kept():
        found = [listed(site, "v2", "brief", run_id)[0] for run_id in runs]
        return [(each["rendered_map_index"], bool(each["rendered_fields"])) for each in found]

    assert kept() == [("day 7", False), ("day 7", True), ("day 7", True)]
    site("dags", "pause", "brief")
    site.http.post(f"/api/v2/dags/brief/dagRuns/{runs[2]}/clear", json={"dry_run": False}).raise_for_status()
    name, has_fields = kept()[2]
    assert name != "day 7" and not has_fields
    cleaned = site.rows("db", "clean", "--clean-before-timestamp", "2200-01-01", "--dry-run")
    assert {row["table"]: int(row["rows"]) for row in cleaned}["rendered_task_instance_fields"] == 10
