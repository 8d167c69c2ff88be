import os

import pytest
from harness import Turnout
from servers import postgres, postgres_server  # noqa: F401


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
def turnout(tmp_path):
    command = Turnout(tmp_path)
    yield command
    command.close()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would skip, as CI does.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report
