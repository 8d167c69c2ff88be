"""What PostgreSQL and SQLite may be set to, and what they limit."""

import sqlite3

import pytest
import sqlalchemy
from harness import wait_until

from turnout.core.errors import UserError
from turnout.core.lease_info import WorkerInfo
from turnout.store import tables
from turnout.store.cluster import leases
from turnout.store.db import address
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.db.listener import Listener

SCHEMAS = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'turnout%'"


@pytest.fixture
def configured(postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", postgres.uri)
    return postgres


def test_a_list_may_be_longer_than_the_limit_on_parameters(db):
    if not db.is_shared:
        # Some distributions raise it.
        db.driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)
    pools, awkward = tables.pools, ["it's", "50%s", "a?b", "c:\\", "é"]
    row = {"slots": -1, "description": "", "include_deferred": False}
    db.execute(pools.insert(), [row | {"name": name} for name in [*awkward, "other"]])
    is_listed = pools.c.name.in_([*awkward, *map(str, range(66_000))]) & pools.c.slots.in_([-1, 2])

    assert sorted(db.execute(sqlalchemy.select(pools.c.name).where(is_listed)).scalars()) == sorted(awkward)
    assert db.execute(pools.delete().where(is_listed)).rowcount == len(awkward)


def test_an_old_sqlite_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(UserError, match=r"has SQLite 3\.34\.1, and Turnout needs 3\.35"):
        Database()


def test_the_tables_go_in_the_schema_that_is_named(configured, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_SCHEMA", "Our ETL")
    with pytest.raises(UserError, match="has no such schema"):
        Database()
    configured.query('CREATE SCHEMA "Our ETL"')
    Database().close()
    assert configured.query(SCHEMAS) == [["Our ETL"]]


def test_tables_from_before_the_schema_was_named_are_kept(configured, monkeypatch):
    Database().close()
    configured.query("CREATE SCHEMA etl")
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_SCHEMA", "etl")
    with pytest.warns(match="has Turnout's tables in another schema"):
        Database().close()
    assert configured.query(SCHEMAS) == [["public"]]


def test_the_servers_defaults_do_not_change_ours(configured):
    theirs = {"idle_session_timeout": 500, "extra_float_digits": 0, "default_transaction_isolation": "serializable"}
    configured.query(";".join(f"ALTER DATABASE {configured.name} SET {name} = {to}" for name, to in theirs.items()))
    listener, now = Listener(["call"]), 1_800_000_000.1234567
    with Database() as db, Database() as control:
        control.driver.execute("RESET idle_session_timeout")
        is_connected = f"SELECT 1 FROM pg_stat_activity WHERE pid = {control.driver.info.backend_pid}"
        wait_until(lambda: not configured.query(is_connected))

        with db.transaction():
            assert db.driver.execute("SHOW transaction_isolation").fetchone() == ("read committed",)
            assert db.driver.execute("SELECT %s::float8, pg_notify('call', '')", [now]).fetchone()[0] == now
        listener.keep_alive()
        assert wait_until(listener.called) == {"call"}
    listener.close()


def test_a_frozen_worker_holds_the_write_lock_no_longer_than_its_lease(configured):
    with Database() as worker, Database() as scheduler:
        leases.take(worker, "worker-1-a", WorkerInfo("one", (), 1), seconds=0.2)
        with (
            pytest.raises(DatabaseUnavailable, match="idle-in-transaction"),
            worker.transaction(),
            scheduler.transaction(),
        ):
            scheduler.execute(tables.pools.delete())


def test_a_connection_leaves_a_server_that_has_become_read_only(configured):
    with Database() as writer, Database() as idle:
        for db in (writer, idle):
            db.driver.execute("SET default_transaction_read_only = on")
        with pytest.raises(DatabaseUnavailable, match="read-only"), writer.transaction():
            writer.execute(tables.pools.delete())
        idle.drop_if_stale()
        for db in (writer, idle):
            db.execute(tables.pools.delete())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("postgresql://u:p@a:1,b:2/db?sslmode=require", "postgresql://u:p@/db?host=a:1&host=b:2&sslmode=require"),
        ("postgresql://a,b", "postgresql:///?host=a&host=b"),
        ("postgresql://u:a,b@host/db", None),
        ("postgresql://u:a,b/c@host/db", None),
        ("postgresql://u@/db?host=a,b", None),
    ],
)
def test_several_hosts_as_libpq_names_them(given, expected):
    assert address.with_hosts_in_query(given) == (expected or given)
