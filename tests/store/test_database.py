import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.graph import Graph, TaskSpec
from turnout.store import migrations, tables
from turnout.store.db.database import Database


def test_the_migrations_arrive_at_the_schema(db):
    tables.metadata.drop_all(db.connection)
    db.connection.exec_driver_sql(f"DROP TABLE {tables.VERSION_TABLE}")
    with db.transaction():
        migrations.upgrade(db.connection)
    context = MigrationContext.configure(db.connection, opts={"version_table": tables.VERSION_TABLE})
    assert context.get_current_revision() == tables.REVISION
    assert compare_metadata(context, tables.metadata) == []


def test_an_upgrade_gives_the_stored_versions_their_task_rows(db):
    tables.metadata.drop_all(db.connection)
    db.connection.exec_driver_sql(f"DROP TABLE {tables.VERSION_TABLE}")
    graph = Graph(dag_id="d", tasks=(TaskSpec(task_id="a"), TaskSpec(task_id="b", upstream=("a",))))
    with db.transaction():
        migrations.upgrade(db.connection, "0001")
        db.execute(tables.sources.insert().values(id=1, digest="", path="", root="", text=""))
        db.execute(tables.versions.insert().values(digest="", dag_id="d", source_id=1, graph=graph, created_at=0))

    with Database() as upgraded:
        rows = upgraded.execute(tables.version_tasks.select()).all()

    assert {row.task_id: row.priority_weight for row in rows} == {"a": 2, "b": 1}


def test_a_commit_survives_a_power_cut():
    with Database() as db:
        pragmas = [db.connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "synchronous")]
    assert pragmas == ["wal", 2]


def test_a_database_from_a_newer_release_is_refused_and_left_alone(db):
    db.connection.exec_driver_sql(f"UPDATE {tables.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(UserError, match="newer Turnout"):
        Database()
    assert db.revision() == "9999"


def test_a_damaged_database_is_named():
    (settings.made_home() / "turnout.db").write_text("not a database" * 100)
    with pytest.raises(UserError, match=r"turnout\.db cannot be used: file is not a database"):
        Database()


def test_a_home_of_airflows_is_left_as_it_was(turnout):
    turnout.env["AIRFLOW_HOME"] = turnout.env.pop("TURNOUT_HOME")
    config = turnout.write("[core]\nmax_map_length = 1\nfernet_key = 100%\n", "home/airflow.cfg", prelude="")
    sqlite3.connect(turnout.home / "airflow.db").execute("CREATE TABLE dag (dag_id)").connection.close()
    before = [path.read_bytes() for path in (config, turnout.home / "airflow.db")]

    result = turnout.run(
        "with DAG('d'):\n    task(lambda n: n, task_id='b').expand(n=task(lambda: [1, 2], task_id='a')())"
    )

    assert "The limit is 1:" in result.reasons["a"]
    assert [path.read_bytes() for path in (config, turnout.home / "airflow.db")] == before


def test_many_rows_go_in_as_they_are(each_database):
    texts = ["tab\there", "line\r\nbreak", "back\\slash \\N", "\\.", "ü東", "", None]
    rows = [{"key": str(number), "value": "v", "description": text} for number, text in enumerate(texts)]
    with Database() as db:
        with db.transaction():
            db.insert_many(tables.variables, ["description", "key", "value"], iter(rows))
        assert list(db.execute(select(tables.variables).order_by(tables.variables.c.key)).mappings()) == rows
