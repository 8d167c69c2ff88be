import gc
import os
import sys
from contextlib import closing

import pytest
from cryptography.fernet import Fernet
from deployment import Deployment
from harness import Turnout
from receivers import collector, statsd  # noqa: F401
from servers import Redis, postgres, postgres_server  # noqa: F401


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test reads the settings or the database of whoever runs it."""
    for name in [name for name in os.environ if name.startswith(("AIRFLOW", "TURNOUT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TURNOUT_HOME", str(tmp_path / "home"))


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request, own_home, monkeypatch):
    """What `Database()` opens in this process."""
    if request.param == "postgres":
        monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", request.getfixturevalue("postgres").uri)
    return request.param


@pytest.fixture
def turnout(request, tmp_path):
    """The `turnout` command in a home of its own. The marks `deployment` and `cluster` make it a `Deployment`."""
    if request.node.get_closest_marker("cluster"):
        broker, local = map(request.getfixturevalue, ["broker", "local"])
        local.use_celery(broker)
        yield local
    else:
        with closing((Deployment if request.node.get_closest_marker("deployment") else Turnout)(tmp_path)) as command:
            yield command


@pytest.fixture
def broker(tmp_path):
    server = Redis(tmp_path).start()
    yield server
    server.stop()


@pytest.fixture
def local(tmp_path, postgres):  # noqa: F811
    """A deployment on PostgreSQL, with tasks forked by the scheduler."""
    with closing(Deployment(tmp_path)) as deployment:
        deployment.use_postgres(postgres)
        deployment.set("core", "fernet_key", Fernet.generate_key().decode())
        yield deployment


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would skip, as CI does.")


def pytest_configure():
    # The tests start thousands of Python processes, and each would compile its imports anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, so searching it for garbage is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_itemcollected(item):
    if item.get_closest_marker("cluster"):
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no core is idle at the end."""
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ["environments", "slow"])))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report
