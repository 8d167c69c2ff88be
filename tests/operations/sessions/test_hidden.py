"""What is in the database, and a session's SQL must not see."""

import pytest
from airflow.models import Connection, DagRun, Variable
from sqlalchemy.exc import ProgrammingError

from turnout.operations.actor import Actor, UserRole
from turnout.operations.admin import users
from turnout.store.db.database import Database


def test_secrets_are_not_in_sql_and_are_in_the_models(session, each_database):
    session.add(Connection("db", "postgres", password="hunter22", extra={"token": "t0ken"}))
    session.commit()
    Variable.set("api_key", "s3cret")
    with Database() as db:
        users.create(Actor.command_line(), db, "ops", "a long password", UserRole.ADMIN)
    session.close()

    assert (
        session.execute("SELECT password, extra FROM connection UNION ALL SELECT val, val FROM variable").all()
        == [("***", "***")] * 2
    )
    connection = session.query(Connection).one()
    assert (connection.password, connection.extra_dejson) == ("hunter22", {"token": "t0ken"})
    assert session.query(Variable).one().val == "s3cret"
    for table in ("turnout_users", '"turnout_users"', "public.turnout_users", "'turnout_users'"):
        with pytest.raises(ProgrammingError):
            session.execute(f"SELECT password_hash FROM {table}")


@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
def test_a_real_airflows_tables_in_the_same_database_are_not_read(session):
    with Database() as db:
        for table in ("dag_run", "ab_user"):
            db.connection.exec_driver_sql(f"CREATE TABLE {table} AS SELECT 'theirs' AS dag_id")
        assert session.query(DagRun).count() == session.execute("SELECT count(*) FROM public.dag_run").scalar() == 0
        with pytest.raises(ProgrammingError, match="Turnout keeps no table ab_user"):
            session.execute("SELECT * FROM ab_user")
        assert db.connection.exec_driver_sql("SELECT dag_id FROM dag_run").scalar() == "theirs"
