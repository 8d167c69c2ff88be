"""A deployment on PostgreSQL as it is run in production: with a standby, behind PgBouncer, and with several logins."""

import signal
from contextlib import closing

import httpx
import pytest
from cryptography.fernet import Fernet
from deployment import Deployment
from harness import wait_until
from served import PASSWORD, address_of
from servers import PostgresDatabase, running_pgbouncer, running_postgres

pytestmark = pytest.mark.slow

CHAIN = """
    with DAG("d"):
        noting("first") >> gated("middle", retries=1, retry_delay=0) >> noting("last")
"""
BUSY = """
    with DAG("busy"):
        task(lambda n: note(n), task_id="t").expand(n=list(range(100)))
"""
ONCE_EACH = ["first", "middle", "last"]


def at_the_middle(turnout):
    turnout.add_dag(CHAIN)
    turnout.trigger()
    turnout.reached("middle")


def web_client(turnout):
    turnout("users", "create", "--username", "ada", "--password", PASSWORD, "--role", "Admin")
    client = httpx.Client(base_url=address_of(turnout.start("api-server", "--port", 0)), timeout=60, trust_env=False)
    token = client.post("/auth/token", json={"username": "ada", "password": PASSWORD}).json()["access_token"]
    client.headers["Authorization"] = f"Bearer {token}"
    return client


@pytest.mark.parametrize("old_primary", ["dies", "turns read-only"])
def test_everything_goes_on_when_a_standby_is_promoted(tmp_path, broker, old_primary):
    with (
        running_postgres() as primary,
        running_postgres(primary=primary) as standby,
        closing(Deployment(tmp_path)) as turnout,
    ):
        primary.set("synchronous_standby_names", "*")
        wait_until(lambda: primary.admin.query("SELECT sync_state FROM pg_stat_replication") == [["sync"]])
        database = primary.new_database()
        turnout.use_postgres(PostgresDatabase(standby, database.name))
        # The standby comes first, so that it has to be passed over.
        both = database.uri.replace("@", f"@127.0.0.1:{standby.port},")
        turnout.set("database", "sql_alchemy_conn", both)
        turnout.set("core", "fernet_key", Fernet.generate_key().decode())
        turnout.set("turnout", "worker_lease", 40)
        turnout.use_celery(broker)
        web, services = web_client(turnout), [turnout.scheduler(), turnout.worker()]
        at_the_middle(turnout)
        turnout.add_dag(BUSY, "busy.py")
        turnout.trigger("r", "busy")
        wait_until(lambda: len(turnout.notes) > 10)

        if old_primary == "dies":
            primary.stop()
        else:
            primary.set("default_transaction_read_only", "on")
            wait_until(lambda: "Starting afresh" in services[0].out.read_text())
        turnout.open()
        assert standby.admin.query("SELECT pg_promote()") == [["t"]]

        assert turnout.ended() == turnout.ended("r", "busy") == "success"
        web.post("/api/v2/dags/d/dagRuns", json={"dag_run_id": "after", "logical_date": None}).raise_for_status()
        assert turnout.ended("after") == "success"
        assert sorted(turnout.notes) == sorted([*ONCE_EACH, *ONCE_EACH, *map(str, range(100))])
        assert [each.poll() for each in services] == [None, None]


def test_pgbouncer_in_session_mode(local, broker, postgres, postgres_server):
    with running_pgbouncer(postgres_server, pool_mode="session") as port, closing(local):
        local.set("database", "sql_alchemy_conn", postgres.uri.replace(f":{postgres_server.port}/", f":{port}/"))
        local.use_celery(broker)
        local("db", "check")
        scheduler, worker = local.scheduler(), local.worker()
        at_the_middle(local)
        # A proxy would drop a connection whose last word is still LISTEN.
        silent = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        wait_until(lambda: not local.sql(silent))
        local.open()

        assert (local.ended(), local.notes) == ("success", ONCE_EACH)
        # Each complaint about the database names it.
        assert f":{port}/{postgres.name}" not in scheduler.out.read_text() + worker.out.read_text()
        scheduler.kill()
        wait_until(lambda: local("jobs", "check", exits=None).returncode == 1)


def test_the_last_free_session_of_a_pool_is_enough_for_a_command(local, postgres, postgres_server):
    with running_pgbouncer(postgres_server, pool_mode="session", default_pool_size=1) as port:
        local.set("database", "sql_alchemy_conn", postgres.uri.replace(f":{postgres_server.port}/", f":{port}/"))
        local("db", "check")


@pytest.mark.parametrize(
    "options",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1, "min_pool_size": 2},
        {"pool_mode": "statement"},
    ],
    ids=str,
)
def test_pgbouncer_in_another_mode_is_refused_by_name(local, broker, postgres, postgres_server, options):
    local.use_celery(broker)
    with running_pgbouncer(postgres_server, **options) as port:
        local.set("database", "sql_alchemy_conn", postgres.uri.replace(f":{postgres_server.port}/", f":{port}/"))
        for command in (["db", "check"], ["scheduler"], ["celery", "worker"]):
            assert "PgBouncer with pool_mode = transaction" in " ".join(local(*command, exits=1).stderr.split())
    assert postgres.query("SELECT 1 FROM pg_tables WHERE tablename LIKE 'turnout%'") == []


def test_a_frozen_worker_with_a_login_of_its_own_is_replaced(local, broker, postgres):
    def log_in_as(role):
        local.set("database", "sql_alchemy_conn", postgres.uri.replace("//turnout:", f"//{role}:"))

    for role in ("owner", "worker"):
        postgres.query(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
    postgres.query("GRANT CREATE ON SCHEMA public TO owner")
    local.use_celery(broker)
    local.set("turnout", "worker_lease", 5)
    log_in_as("owner")
    scheduler = local.scheduler()
    postgres.query("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO worker")
    postgres.query("GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO worker")
    log_in_as("worker")
    frozen = local.worker("frozen")
    at_the_middle(local)

    frozen.send_signal(signal.SIGSTOP)
    try:
        local.worker("other")
        wait_until(lambda: local.notes.count("middle") == 2)
        local.open()
        assert local.ended() == "success"
        assert "permission denied" not in scheduler.out.read_text()
    finally:
        frozen.send_signal(signal.SIGCONT)


def test_services_that_start_before_postgresql_wait_for_it(local, broker, postgres, postgres_server):
    local.use_celery(broker)
    local.add_dag("with DAG('d', schedule='@once'):\n    noting('t')")
    postgres_server.stop()
    try:
        *services, stopped = local.start("scheduler"), local.start("celery", "worker"), local.start("scheduler")
        wait_until(lambda: all("Waiting for it" in each.out.read_text() for each in [*services, stopped]))
        stopped.terminate()
        assert stopped.wait() == 0
    finally:
        postgres_server.start()
    wait_until(lambda: local.notes == ["t"])

    local.set("database", "sql_alchemy_conn", postgres.uri.replace(postgres.password, "wrong"))
    assert "password authentication failed" in " ".join(local("scheduler", exits=1).stderr.split())
