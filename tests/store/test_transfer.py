"""Coming to PostgreSQL."""

import json
from contextlib import closing

import pytest
from deployment import Deployment

DAG = """
    from airflow.sdk import Asset, Variable

    with DAG("d"):
        items = task(lambda: ["é", "🚂", 2**70], task_id="items", outlets=[Asset("s3://bucket/key")])()
        task(lambda item: item, task_id="each").expand(item=items) >> task(
            lambda: note(Variable.get("key") + (SHARED / "input").read_text()), task_id="load"
        )()
"""


@pytest.fixture
def turnout(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        yield deployment


def test_a_home_is_copied_whole_and_goes_on_there(turnout, postgres):
    path = turnout.add_dag(DAG)
    turnout("variables", "set", "key", "secret")
    turnout("connections", "add", "c", "--conn-uri", "http://user:password@host")
    for run_id in ("r", "deleted"):
        assert turnout.run(path, "--run-id", run_id).state == "failed"
    turnout.sql("DELETE FROM turnout_tasks WHERE run = 2 RETURNING run")
    turnout.sql("DELETE FROM turnout_changes WHERE run = 2 RETURNING run")
    turnout.sql("DELETE FROM turnout_xcoms WHERE run = 2 RETURNING run")
    turnout.sql("DELETE FROM turnout_rendered_fields WHERE run = 2 RETURNING run")
    turnout.sql("DELETE FROM turnout_runs WHERE id = 2 RETURNING id")
    looks = [("why", "d", "load"), ("dags", "list-runs", "d"), ("connections", "get", "c", "-o", "json")]
    before = [turnout(*look).stdout for look in looks]

    copied = {row["table"]: row["rows"] for row in turnout.rows("db", "copy", postgres.uri)}

    assert (copied["turnout_runs"], copied["turnout_tasks"]) == ("1", "5")
    assert "is not empty" in turnout("db", "copy", postgres.uri, exits=1).stderr
    turnout.use_postgres(postgres)
    assert [turnout(*look).stdout for look in looks] == before
    (turnout.shared / "input").write_text("!")
    turnout.scheduler()
    turnout("tasks", "clear", "d", "--only-failed", "-y")
    assert (turnout.ended(), turnout.notes) == ("success", ["secret!"])
    turnout.trigger("s", "d", "--wait")
    assert turnout.sql("SELECT id FROM turnout_runs ORDER BY id") == [(1,), (3,)]


def test_nothing_is_copied_beside_a_scheduler_or_if_anything_would_differ(turnout, postgres):
    scheduler = turnout.scheduler()
    assert "Stop it first" in turnout("db", "copy", postgres.uri, exits=1).stderr
    scheduler.terminate()
    scheduler.wait()
    turnout("variables", "set", "key", "value")
    turnout.sql("UPDATE turnout_variables SET description = :text RETURNING key", text="\0")
    assert "turnout_variables does not read back" in turnout("db", "copy", postgres.uri, exits=1).stderr
    assert postgres.query("SELECT count(*) FROM turnout_variables") == [["0"]]


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2", "postgresql+asyncpg"])
def test_airflows_spellings_of_the_url(turnout, postgres, scheme):
    turnout.set("database", "sql_alchemy_conn", postgres.uri.replace("postgresql", scheme, 1) + "?sslmode=disable")
    said = turnout("db", "check").stderr
    assert (said.startswith("postgresql://turnout:***@127.0.0.1"), postgres.password in said) == (True, False)


def test_airflows_tables_may_be_in_the_same_database(local, postgres):
    postgres.query("CREATE TABLE alembic_version AS SELECT 'abc' AS version_num")
    assert local.run("with DAG('d'):\n    noting('t')").state == "success"
    local("db", "reset", "-y")
    assert postgres.query("SELECT * FROM alembic_version") == [["abc"]]


def test_a_wrong_password_is_one_line_without_it(turnout, postgres):
    turnout.set("database", "sql_alchemy_conn", postgres.uri.replace(postgres.password, "mistyped"))
    (line,) = turnout("dags", "list", exits=1).stderr.splitlines()
    assert ("password authentication failed" in line, "mistyped" in line) == (True, False)


def test_a_command_on_a_machine_without_the_files_leaves_the_dags_alone(local):
    local.add_dag("with DAG('d'):\n    noting('t')")
    local.scheduler()
    local.trigger("r", "d", "--wait")
    local.env["TURNOUT_HOME"] = str(local.folder / "laptop")
    assert [row["dag_id"] for row in json.loads(local("dags", "list", "-o", "json").stdout)] == ["d"]
    local.trigger("s", "d", "--wait")
