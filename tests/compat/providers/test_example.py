import json

import pytest
from harness import ROOT

FOLDER = ROOT / "examples/daily_orders"
DAG_FILE = FOLDER / "daily_orders.py"
PATHS = ("load_by_row", "load_in_bulk", "no_orders")


@pytest.fixture
def staging(turnout, web, postgres, mailbox):
    """The folder in which the pipeline makes its own."""
    for file in (FOLDER / "api").iterdir():
        web.answers[f"/{file.name}"] = [(200, json.loads(file.read_text()))]
    folder = turnout.folder / "staging"
    folder.mkdir()
    turnout.env |= {"AIRFLOW_CONN_SHOP_API": f"http://{web.address}", "AIRFLOW_CONN_WAREHOUSE": postgres.uri}
    turnout.env["TMPDIR"] = str(folder)
    return folder


@pytest.mark.parametrize(
    ("day", "bulk_from", "path", "cents"),
    [("14", 1000, "load_by_row", "9749"), ("14", 3, "load_in_bulk", "9749"), ("15", 3, "no_orders", "0")],
)
def test_each_volume_takes_its_path(turnout, staging, postgres, mailbox, day, bulk_from, path, cents):
    run = turnout.run(DAG_FILE, f"--logical-date=2026-02-{day}", "--conf", json.dumps({"bulk_from": bulk_from}))

    assert [name for name in PATHS if run.states[name] == "success"] == [path], run.logs
    assert run.states["verify"] == "success"
    assert postgres.query("SELECT coalesce(sum(cents), 0) FROM orders") == [[cents]]
    assert not list(staging.glob("orders-*"))
    assert not mailbox.messages


def test_a_failure_cleans_up_and_alerts_once(turnout, staging, mailbox):
    run = turnout.run(DAG_FILE, "--logical-date=2026-02-16")

    assert (run.state, run.states["remove_staging"]) == ("failed", "success")
    assert not list(staging.glob("orders-*"))
    assert [message["Subject"] for message in mailbox.messages] == ["daily_orders.fetch failed"]
