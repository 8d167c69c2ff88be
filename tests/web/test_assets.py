"""Assets, the event log and plugins, through Airflow's official client and the commands, on both databases."""

import getpass
import json
from contextlib import closing

import pytest
from cryptography.fernet import Fernet
from deployment import Deployment
from harness import wait_until
from served import PASSWORD, address_of

DAGS = """
from airflow.sdk import Asset, AssetAlias

orders = Asset("orders", "s3://lake/orders", extra={"team": "sales", "password": "hunter22"})
rates = Asset("rates", "s3://lake/rates")

with DAG("load"):
    @task(outlets=[orders, AssetAlias("exports")])
    def write(outlet_events):
        outlet_events[orders].extra = {"rows": 3}
        outlet_events[AssetAlias("exports")].add(Asset("s3://lake/export"))

    write()

with DAG("report", schedule=orders & Asset.ref(name="rates")):
    @task(inlets=[rates])
    def read(triggering_asset_events):
        note(sorted((each.name, event.extra) for each, events in triggering_asset_events.items() for event in events))

    read()

with DAG("idle", schedule=[rates], is_paused_upon_creation=True):
    noting("never", outlets=[AssetAlias("unused")], inlets=[Asset("orders", "s3://lake/orders")])
"""

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin

def shout(text): ...

class Watcher: ...

class Team(AirflowPlugin):
    name = "team"
    macros = [shout]
    listeners = [Watcher()]
    external_views = [{"name": "Wiki", "href": "https://example.com"}]
"""


@pytest.fixture
def airflow():
    import airflow_client.client

    return airflow_client.client


@pytest.fixture
def home(request, tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        if getattr(request, "param", None) == "postgres":
            deployment.use_postgres(request.getfixturevalue("postgres"))
            deployment.set("core", "fernet_key", Fernet.generate_key().decode())
        deployment.add_dag(DAGS)
        yield deployment


def client_of(home, airflow):
    import httpx

    home("users", "create", "--username", "ops", "--password", PASSWORD, "--role", "Admin")
    address = address_of(home.start("standalone", "--port", 0))
    token = httpx.post(f"{address}/auth/token", json={"username": "ops", "password": PASSWORD}).json()["access_token"]
    wait_until(lambda: len(home.sql("SELECT * FROM turnout_dags")) == 3)
    return airflow.ApiClient(airflow.Configuration(host=address, access_token=token))


@pytest.mark.parametrize("home", ["sqlite", "postgres"], indirect=True)
def test_a_script_follows_and_updates_assets(home, airflow):
    home.write(PLUGIN, "home/plugins/team.py", prelude="")
    home.write("import nowhere", "home/plugins/broken.py", prelude="")
    client = client_of(home, airflow)
    api, missing = airflow.AssetApi(client), airflow.exceptions.NotFoundException

    def names(**filters):
        return [each.name for each in api.get_assets(**filters).assets]

    def post(asset, **extra):
        return api.create_asset_event(airflow.CreateAssetEventsBody(asset_id=asset.id, extra=extra))

    def queued(**filters):
        return [each.asset_id for each in api.get_dag_asset_queued_events("report", **filters).queued_events]

    orders, rates = api.get_assets().assets
    assert (orders.uri, orders.extra) == ("s3://lake/orders", {"team": "sales", "password": "***"})
    assert [(each.dag_id, each.task_id) for each in orders.producing_tasks + rates.consuming_tasks] == [
        ("load", "write"),
        ("report", "read"),
    ]
    assert [each.dag_id for each in rates.scheduled_dags] == ["idle", "report"]
    assert (names(uri_pattern="RATE"), names(dag_ids=["load"])) == (["rates"], ["orders"])
    exports, unused = api.get_asset_aliases().asset_aliases
    assert (api.get_asset_alias(exports.id)["name"], unused.name) == ("exports", "unused")

    # A queued event that is deleted no longer counts.
    dropped = post(rates)
    assert api.get_dag_asset_queued_event("report", rates.id).created_at == dropped.timestamp
    assert [each.dag_id for each in api.get_asset_queued_events(rates.id).queued_events] == ["report"]
    assert queued(before="2020-01-01T00:00:00Z") == []
    with pytest.raises(missing):
        api.delete_dag_asset_queued_event("report", orders.id)
    api.delete_asset_queued_events(rates.id)
    assert queued() == []

    made = api.materialize_asset(orders.id, airflow.MaterializeAssetBody(dag_run_id="r"))
    assert (made.dag_id, home.ended("r", "load"), queued()) == ("load", "success", [orders.id])
    with pytest.raises(missing, match="No task has the asset rates in its outlets"):
        api.materialize_asset(rates.id)
    tagged = {"__turnout__": "tuple", "value": [1]}
    posted = post(rates, odd=tagged)
    (run_id,) = home.succeeded(1, "report")
    assert home.notes == [str([("orders", {"rows": 3}), ("rates", {"odd": tagged, "from_rest_api": True})])]
    assert (queued(), home.runs("idle")) == ([], {})

    first, last = airflow.DagRunApi(client).get_upstream_asset_events("report", run_id).asset_events
    assert (first.source_task_id, first.extra, last.id, last.extra["odd"]) == ("write", {"rows": 3}, posted.id, tagged)
    assert [(run.run_id, run.triggering) for each in (first, last) for run in each.created_dagruns] == [
        (run_id, False),
        (run_id, True),
    ]
    assert api.get_asset(rates.id).last_asset_event.id == posted.id
    (export,) = api.get_assets(name_prefix_pattern="s3:").assets
    assert (export.uri, export.aliases) == ("s3://lake/export", [exports])

    def events(**filters):
        return [each.id for each in api.get_asset_events(**filters).asset_events]

    assert events(asset_id=rates.id, order_by=["-timestamp"]) == [posted.id, dropped.id]
    assert events(source_dag_id="load", source_task_id="write", source_map_index=-1, name_pattern="ord") == [first.id]
    assert (events(timestamp_gte=posted.timestamp), events(asset_id=1)) == ([posted.id], [])
    assert api.get_asset_events(limit=1).total_entries == 4

    home("tasks", "mark", "load", "write", "r", "failed", "-y")
    log = airflow.EventLogApi(client)

    def logged(**filters):
        return [(each.event, each.owner, each.task_id) for each in log.get_event_logs(**filters).event_logs]

    user = getpass.getuser()
    states = [(state, None, "write") for state in ("running", "success", "failed")]
    assert logged(dag_id="load", excluded_events=["trigger"]) == [*states, ("mark", user, None)]
    assert logged(run_id="r", task_id="write", order_by=["-when"], limit=2) == states[:0:-1]
    assert [event for event, *_ in logged(owner="ops")] == ["asset", "asset", "trigger", "asset"]
    assert logged(included_events=["user"], event_pattern="SE") == [("user", user, None)]
    failed, marked = log.get_event_logs(dag_id="load", included_events=["failed", "mark"]).event_logs
    assert (user in failed.extra, marked.extra) == (True, "marked write as failed")
    assert [log.get_event_log(each.event_log_id) for each in (failed, marked)] == [failed, marked]
    assert logged(dag_id="load", after=failed.when) == [("mark", user, None)]

    (plugin,) = airflow.PluginApi(client).get_plugins().plugins
    assert (plugin.name, plugin.macros, plugin.listeners) == ("team", ["shout"], ["Watcher"])
    (error,) = airflow.PluginApi(client).import_errors().import_errors
    assert (error.source, "nowhere" in error.error) == (str(home.home / "plugins/broken.py"), True)


def test_the_commands_of_assets_and_the_event_log(home):
    assert home.rows("assets", "list", "--columns", "name") == [{"name": "orders"}, {"name": "rates"}]
    assert [row["name"] for row in home.rows("assets", "list", "--alias")] == ["exports", "unused"]
    assert home.rows("assets", "details", "--uri", "s3://lake/orders")[0]["producing_tasks"][0]["task_id"] == "write"
    assert "Did you mean 'rates'?" in home("assets", "post-event", "--name", "rate", exits=1).stderr

    posted = home("assets", "post-event", "--name", "rates", "--extra", '{"day": 1}')
    missed, waits = posted.stderr.splitlines()
    assert (missed.endswith("unpaused: idle."), waits.startswith("No scheduler is running")) == (True, True)
    assert home.rows("assets", "materialize", "--name", "orders")[0]["dag_id"] == "load"
    home.scheduler()
    (run_id,) = home.succeeded(1, "report")
    assert home.notes == [str([("orders", {"rows": 3}), ("rates", {"day": 1})])]
    assert f"report/{run_id}" in home("assets", "list-events", "--name", "rates").stdout

    listed = home("event-log", "--dag-id", "load", "--limit", 2, "-o", "json")
    assert [row["event"] for row in json.loads(listed.stdout)] == ["success", "running"]
    assert "latest 2 of 3" in listed.stderr
    assert "posted an event of the asset rates" in home("event-log", "--owner", getpass.getuser()).stdout


def test_plugins_lists_what_each_part_holds(home):
    home.write(PLUGIN, "home/plugins/team.py", prelude="")
    (row,) = home.rows("plugins")
    assert (row["external_views"], row["listeners"], row["hooks"]) == (["Wiki"], ["Watcher"], [])
    assert "hooks" not in home("plugins").stdout


def test_info_shows_no_password_and_survives_a_bad_setting(turnout):
    turnout.env["HOME"] = str(turnout.folder)
    turnout.set("database", "sql_alchemy_conn", "postgresql://me:hunter22@db.invalid/airflow?password=hunter22")
    turnout.set("turnout", "python", "/nowhere/python")
    sections = {name: facts for row in turnout.rows("info", "--anonymize") for name, facts in row.items()}
    assert sections["apache_airflow"]["sql_alchemy_conn"] == "postgresql://db.invalid/airflow"
    assert sections["paths_info"]["airflow_home"] == "${HOME}/home"
    assert "cannot be run with the interpreter /nowhere/python" in sections["paths_info"]["python_path"]
