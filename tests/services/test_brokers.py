"""Redis and RabbitMQ as they are run in production: with TLS, with Sentinel, and with several workers to a machine."""

import json
from contextlib import closing, suppress

import pytest
import redis
from certificates import Authority
from harness import wait_until
from servers import RabbitMq, Redis, Sentinel, free_port

from turnout.executors.remote import celery

pytestmark = pytest.mark.slow

ONE_TASK = "with DAG('d'):\n    noting('t')"


@pytest.fixture
def connects(monkeypatch):
    """Connects in this process, with the given keys of [celery]. Returns the error's text, or None."""

    def connects(url, **keys):
        with monkeypatch.context() as patch:
            for key, value in (keys | {"broker_url": url}).items():
                patch.setenv(f"AIRFLOW__CELERY__{key.upper()}", str(value))
            with celery.make_app() as app, app.connection_for_write() as connection:
                try:
                    connection.ensure_connection(max_retries=url.count(";"), interval_start=0)
                except Exception as error:
                    return str(error)
        return None

    return connects


def check_tls(connects, folder, authority, scheme, address):
    """The server's certificate is for localhost, and it wants one from the client. Returns the keys that work."""
    right = dict(zip(["ssl_cert", "ssl_key"], authority.issue("client"), strict=True), ssl_cacert=authority.path)
    url = f"{scheme}s://{address}"
    assert connects(url, **right) is None
    assert connects(f"{scheme}://{address}", ssl_active=True, **right) is None
    assert "certificate verify failed" in connects(url, **right | {"ssl_cacert": ""})
    assert "certificate verify failed" in connects(url, **right | {"ssl_cacert": Authority(folder, "stranger").path})
    assert "mismatch" in connects(url.replace("localhost", "127.0.0.1"), **right)
    assert connects(url, ssl_cacert=authority.path) is not None
    return right


def use(turnout, url, **keys):
    turnout.set("core", "executor", "CeleryExecutor")
    for key, value in (keys | {"broker_url": url}).items():
        turnout.set("celery", key, value)


def test_redis_with_tls(local, tmp_path, connects):
    authority, port = Authority(tmp_path), free_port()
    certificate, key = authority.issue("localhost")
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", authority.path]
    with Redis(tmp_path).start("--tls-port", port, *files), closing(local):
        right = check_tls(connects, tmp_path, authority, "redis", f"localhost:{port}/0")
        ours = right | {"ssl_cacert": ""}
        assert connects(f"rediss://localhost:{port}/0?ssl_ca_certs={authority.path}", **ours) is None
        assert connects(f"rediss://127.0.0.1:{port}/0?ssl_cert_reqs=none", **ours) is None

        local.add_dag(ONE_TASK)
        use(local, f"rediss://127.0.0.1:{port}/0", **right)
        scheduler, worker = local.scheduler(), local.worker("wrong")
        local.trigger()
        wait_until(lambda: all("certificate verify failed" in each.out.read_text() for each in (scheduler, worker)))
        scheduler.terminate()
        use(local, f"rediss://localhost:{port}/0", **right)
        local.scheduler()
        local.worker()
        assert (local.ended(), local.notes) == ("success", ["t"])


def is_replica(server):
    # Sentinel drops a server's clients when it changes its role.
    with suppress(redis.ConnectionError):
        return server.client.info()["role"] == "slave"


@pytest.mark.parametrize("old_master", ["dies", "stays"])
def test_a_failover_by_sentinel(local, tmp_path, old_master):
    with (
        Redis(tmp_path).start("--repl-diskless-sync-delay", 0) as master,
        Redis(tmp_path).start("--replicaof", "127.0.0.1", master.port) as replica,
    ):
        wait_until(lambda: replica.client.info()["master_link_status"] == "up")
        with Sentinel(tmp_path).start(master) as sentinel, closing(local):
            # The first Sentinel is down.
            use(local, f"sentinel://127.0.0.1:{free_port()};sentinel://127.0.0.1:{sentinel.port}")
            options = {"master_name": sentinel.master_name, "socket_timeout": "30.0", "retry_on_timeout": "False"}
            options["sentinel_kwargs"] = json.dumps({"password": sentinel.password})
            for key, value in options.items():
                local.set("celery_broker_transport_options", key, value)
            local.add_dag("with DAG('d'):\n    gated('first') >> noting('last')")
            local.scheduler()
            local.worker()
            local.trigger()
            local.reached("first")

            if old_master == "dies":
                master.stop()
            else:
                sentinel.client.sentinel_failover(sentinel.master_name)
            wait_until(lambda: sentinel.client.sentinel_master(sentinel.master_name)["port"] == replica.port)
            wait_until(lambda: old_master == "dies" or is_replica(master), pause=0.2)
            local.open()
            assert (local.ended(), local.notes) == ("success", ["first", "last"])


def test_rabbitmq_with_tls_and_two_workers_of_one_name(local, tmp_path, connects):
    authority, port = Authority(tmp_path), free_port()
    certificate, key = authority.issue("localhost")
    configuration = f"""
        listeners.ssl.default = 127.0.0.1:{port}
        ssl_options.cacertfile = {authority.path}
        ssl_options.certfile = {certificate}
        ssl_options.keyfile = {key}
        ssl_options.verify = verify_peer
        ssl_options.fail_if_no_peer_cert = true
    """
    with RabbitMq(tmp_path).start(configuration) as server, closing(local):
        right = check_tls(connects, tmp_path, authority, "amqp", f"guest:guest@localhost:{port}//")
        # The name that is checked must be that of the server which answers.
        url = f"amqps://guest:guest@127.0.0.1:{free_port()}//;amqps://guest:guest@localhost:{port}//"
        assert connects(url, **right) is None

        use(local, url, **right)
        local.add_dag("with DAG('d'):\n    gated('a'), gated('b')")
        local.scheduler()
        for _ in range(2):
            local.worker("same", "--concurrency", 1)
        local.trigger()
        local.reached("a")
        local.reached("b")
        local.open()
        assert local.ended() == "success"

        server.stop()
        server.start(configuration)
        local.trigger("after_a_restart")
        assert local.ended("after_a_restart") == "success"
