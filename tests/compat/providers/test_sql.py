import contextlib
import sqlite3

import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, turnout):
    """Adds the connection `db` to the store."""
    is_sqlite = request.param == "sqlite"
    uri = f"sqlite://{turnout.folder}/shop.db" if is_sqlite else request.getfixturevalue("postgres").uri
    turnout("connections", "add", "db", "--conn-uri", uri)


def test_templated_files_checks_branches_and_sensors(turnout, database):
    turnout.write(
        """
        CREATE TABLE orders (day TEXT, amount INTEGER);
        INSERT INTO orders VALUES ('{{ ds }}', {{ params.amount }}), ('{{ ds }}', 5);
        """,
        "sql/fill.sql",
        prelude="",
    )
    run = turnout.run(
        """
        from airflow.providers.common.sql.operators import sql
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.standard.operators.empty import EmptyOperator

        with DAG("shop", default_args={"conn_id": "db"}, params={"amount": 37}):
            @task.sql(conn_id="db")
            def largest():
                return "SELECT max(amount) FROM orders WHERE day = '{{ ds }}'"

            fill = sql.SQLExecuteQueryOperator(task_id="fill", sql="sql/fill.sql", split_statements=True)
            branch = sql.BranchSQLOperator(
                task_id="branch", sql="SELECT count(*) > 1 FROM orders",
                follow_task_ids_if_true=["many"], follow_task_ids_if_false=["few"],
            )
            branch >> [EmptyOperator(task_id="many"), EmptyOperator(task_id="few")]
            fill >> [
                branch,
                largest(),
                sql.SQLExecuteQueryOperator(task_id="rows", sql="SELECT * FROM orders ORDER BY amount"),
                sql.SQLValueCheckOperator(task_id="total", sql="SELECT sum(amount) FROM orders", pass_value=42),
                sql.SQLColumnCheckOperator(
                    task_id="columns", table="orders", column_mapping={"amount": {"min": {"geq_to": 5}}}
                ),
                sql.SQLCheckOperator(task_id="refunds", sql="SELECT count(*) FROM orders WHERE amount < 0"),
                SqlSensor(task_id="arrived", sql="SELECT count(*) FROM orders"),
                SqlSensor(task_id="absent", sql="SELECT 0", timeout=0, soft_fail=True),
            ]
        """,
        "--logical-date=2026-02-14",
    )

    unsuccessful = {name: state for name, state in run.states.items() if state != "success"}
    assert unsuccessful == {"few": "skipped", "refunds": "failed", "absent": "skipped"}, run.logs
    assert run.values["rows"] == [["2026-02-14", 5], ["2026-02-14", 37]]
    assert run.values["largest"] == [[37]]
    assert "Test failed" in run.reasons["refunds"]
    assert "lineage" not in run.logs


def test_postgres_hook_and_the_retired_operator(turnout, postgres):
    turnout.env["AIRFLOW_CONN_POSTGRES_DEFAULT"] = postgres.uri
    run = turnout.run("""
        from airflow.hooks.postgres_hook import PostgresHook
        from airflow.providers.postgres.operators.postgres import PostgresOperator

        with DAG("people"):
            @task
            def insert():
                hook = PostgresHook()
                hook.insert_rows("people", [(1, "Zoë"), (2, "O'Neil")])
                print(hook.get_uri())
                return hook.get_first("SELECT count(*) FROM people")[0]

            PostgresOperator(task_id="create", sql="CREATE TABLE people (id INT, name TEXT)") >> insert()
            PostgresOperator(task_id="limit", sql="SHOW lock_timeout", runtime_parameters={"lock_timeout": "9s"})
    """)

    assert run.values == {"create": None, "insert": 2, "limit": [["9s"]]}, run.logs
    assert postgres.query("SELECT name FROM people ORDER BY id") == [["Zoë"], ["O'Neil"]]
    assert "turnout:***@127.0.0.1" in run.logs
    assert postgres.password not in run.logs


def test_parameters_come_from_a_file(turnout):
    turnout.env["AIRFLOW_CONN_SQLITE_DEFAULT"] = f"sqlite://{turnout.folder}/shop.db"
    turnout.write('{"name": "{{ dag.dag_id }}"}', "parameters.json", prelude="")
    run = turnout.run("""
        from airflow.providers.sqlite.operators.sqlite import SqliteOperator

        with DAG("shop"):
            SqliteOperator(task_id="echo", sql="SELECT :name", parameters="parameters.json")
    """)

    assert run.values == {"echo": [["shop"]]}, run.logs


def test_connections_test_logs_in(turnout, postgres):
    turnout.env["AIRFLOW_CONN_GOOD"] = postgres.uri
    turnout.env["AIRFLOW_CONN_BAD"] = postgres.uri.replace(postgres.password, "not-the-password")

    turnout("connections", "test", "good")
    refused = turnout("connections", "test", "bad", exits=1)

    assert "password authentication failed" in refused.stdout + refused.stderr


def test_generic_transfer_by_its_old_path(turnout):
    for name in ("source", "target"):
        turnout.env[f"AIRFLOW_CONN_{name.upper()}"] = f"sqlite://{turnout.folder}/{name}.db"
    run = turnout.run("""
        from airflow.operators.generic_transfer import GenericTransfer

        with DAG("transfer"):
            GenericTransfer(
                task_id="transfer", sql="SELECT 42", source_conn_id="source", destination_conn_id="target",
                destination_table="answers", preoperator="CREATE TABLE answers (answer INTEGER)",
            )
    """)
    with contextlib.closing(sqlite3.connect(turnout.folder / "target.db")) as target:
        assert target.execute("SELECT * FROM answers").fetchall() == [(42,)], run.logs
