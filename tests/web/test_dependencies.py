"""Backfills, assets, links between DAGs and extra links, through the pages of a site of their own."""

import json
import re
from html import unescape

import pytest
from harness import wait_until
from page_checks import faults_of
from page_text import visible
from served import MARKUP, Site

pytestmark = pytest.mark.xdist_group("dependencies")

DAGS = f"""
from airflow.models import BaseOperatorLink, XCom
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import Asset, AssetAlias
from jobs import JobOperator

orders, rates = Asset("orders", "s3://lake/orders"), Asset("rates", "s3://lake/rates", extra={{"password": "hunter22"}})

with DAG("load"):
    @task(outlets=[orders, AssetAlias("exports")])
    def write(outlet_events):
        outlet_events[AssetAlias("exports")].add(Asset("export"))

    write()

with DAG("report", schedule=orders & Asset.ref(name="rates")):
    EmptyOperator(task_id="read", inlets=[rates])

with DAG("choosy", schedule=Asset({MARKUP!r}, "x-markup") & (Asset("a") | Asset.ref(name="nowhere"))):
    EmptyOperator(task_id="only")

with DAG("archive", schedule=AssetAlias("exports"), is_paused_upon_creation=True):
    EmptyOperator(task_id="only")

with DAG("parent"):
    TriggerDagRunOperator(task_id="launch", trigger_dag_id="child", trigger_run_id="of_{{{{ run_id }}}}")

with DAG("child"):
    EmptyOperator(task_id="only")

with DAG("source"):
    gated("work", "work-{{run_id}}")

with DAG("follower"):
    awaited = {{"external_dag_id": "source", "external_task_id": "work"}}
    poking = ExternalTaskSensor(task_id="poking", poke_interval=0.2, **awaited)
    poking >> EmptyOperator(task_id="after")
    ExternalTaskSensor(task_id="rescheduling", mode="reschedule", poke_interval=3600, external_dag_id="source")
    ExternalTaskSensor(task_id="deferring", deferrable=True, poke_interval=3600, external_dag_id="gone")

def link(name, get_link):
    return type("Link", (BaseOperatorLink,), {{"name": name, "get_link": get_link}})()

class Linked(JobOperator):
    operator_extra_links = [
        link("Result", lambda self, operator, *, ti_key: f"https://jobs.test/{{XCom.get_value(ti_key=ti_key)}}"),
        link("Dated", lambda self, operator, dttm: f"/dags?q={{dttm.year}}"),
        link("Raises", lambda self, operator, *, ti_key: sys.exit(3)),
        link({MARKUP!r}, lambda self, operator, *, ti_key: " JavaScript:alert(1)"),
        link("Split", lambda self, operator, *, ti_key: "java\\nscript:alert(1)"),
    ]

with DAG("linked"):
    any_key = task(lambda ti: note(f"pulled {{ti.xcom_pull('own', key=None)}}"), task_id="any_key")()
    Linked(task_id="own") >> any_key
    JobOperator(task_id="failing", fails=True)

for name in ("nightly", "weekly"):
    with DAG(name, schedule="@daily", start_date=datetime(2020, 1, 1), end_date=datetime(2020, 1, 1), catchup=False):
        @task
        def fill(dag, ds, dag_run):
            if dag_run.conf.get("hold"):
                gate(f"{{dag.dag_id}}-{{ds}}")
            assert ds != "2021-03-02"
            return ds

        fill()
"""

JOBS = """
from airflow.sdk import BaseOperator

class JobOperator(BaseOperator):
    def __init__(self, fails=False, **arguments):
        super().__init__(**arguments)
        self.fails = fails

    def execute(self, context):
        assert not self.fails
        return 42
"""

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import BaseOperatorLink
from jobs import JobOperator

class Console(BaseOperatorLink):
    name = "Console"
    operators = [JobOperator]

    def get_link(self, operator, *, ti_key):
        return f"https://console.test/{ti_key.task_id}"

class Runbook(BaseOperatorLink):
    name = "Runbook"

    def get_link(self, operator, *, ti_key):
        return f"https://wiki.test/{ti_key.dag_id}"

class Links(AirflowPlugin):
    name = "links"
    operator_extra_links = [Console()]
    global_operator_extra_links = [Runbook()]
"""


def serve(home):
    (home.home / "plugins").mkdir(parents=True)
    (home.home / "plugins/jobs.py").write_text(JOBS)
    (home.home / "plugins/links.py").write_text(PLUGIN)
    home.serve().add_dag(f"import sys\n{DAGS}", "linked.py")
    wait_until(lambda: home.sql("SELECT 1 FROM turnout_dags WHERE dag_id = 'weekly'"))
    return home


def served(tmp_path_factory):
    own = Site(tmp_path_factory.mktemp("dependencies"))
    try:
        yield serve(own)
    finally:
        own.close()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    yield from served(tmp_path_factory)


@pytest.fixture
def own_home(tmp_path_factory):
    """For a test that makes runs which the others must not find."""
    yield from served(tmp_path_factory)


def html_of(home, address, **query):
    reply = home.http.get(address, params=query or None, follow_redirects=True)
    assert reply.status_code == 200, reply.text
    assert "<img src=x" not in reply.text
    return reply.text


def text_of(html):
    """Links within a sentence add no spaces to it."""
    return visible(re.sub("</?a( [^>]*)?>", "", html))


def link_to(html, name):
    found = re.findall(r'<a [^>]*href="([^"]+)"[^>]*>([^<]*)', html)
    return next(unescape(address) for address, text in found if unescape(text).strip() == name)


def value_of(html, name):
    return re.search(rf'name="{name}" value="([^"]*)"', html)[1]


def why(home, dag_id, run_id, task_id=None):
    task = f"/taskInstances/{task_id}" if task_id else ""
    return home.http.get(f"/api/v2/dags/{dag_id}/dagRuns/{run_id}{task}/why").json()


def drawn(html):
    return set(map(unescape, re.findall(r'<a class="box[^>]*data-id="([^"]+)"', html)))


def test_a_dag_names_the_asset_that_it_lacks_and_its_run_names_what_started_it(home):
    assert "waits for orders and rates to be updated." in text_of(html_of(home, "/dags/report"))
    assert "waits for orders and rates" in home("why", "report").stdout
    loaded = home.finished("load")
    page = html_of(home, "/dags/report")
    assert "waits for rates to be updated. orders has been updated." in text_of(page)
    assert "write updated orders, which is queued for report." in text_of(html_of(home, f"/dags/load/runs/{loaded}"))

    rates = html_of(home, address := link_to(page, "rates"))
    assert "report reads it in read" in text_of(rates)
    assert "hunter22" not in rates
    form = {"once": value_of(rates, "once"), "extra": json.dumps({"note": MARKUP, "password": "hunter33"})}
    assert home.client("Viewer").post(address, data=form).status_code == 403
    refused = home.http.post(address, data=form | {"extra": "{oops"})
    assert (refused.status_code, "{oops" in refused.text, "not valid JSON" in refused.text) == (400, True, True)
    first, second = (home.http.post(address, data=form).headers["location"] for _ in range(2))
    assert first == second

    [run_id] = home.succeeded(1, "report")
    rates = html_of(home, first)
    assert ("Your event is posted" in rates, "hunter33" in rates, rates.count("<td>Posted")) == (True, False, 1)
    run = html_of(home, link_to(rates, "A run of report"))
    started = f"The run was started by an update of orders, made by write in the run {loaded} of load."
    assert started in text_of(run)
    assert "It also follows an update of rates, posted at" in text_of(run)
    assert f"which started the run {run_id} of report." in text_of(html_of(home, link_to(run, "write")))
    assert "load updates it in write" in text_of(html_of(home, link_to(run, "orders")))
    assert "it was started by updates of orders and rates" in html_of(home, f"/dags/report/runs/{run_id}/details")
    assert started in why(home, "report", run_id)["text"]

    export = text_of(html_of(home, link_to(html_of(home, "/assets", q="EXPORT"), "export")))
    assert "load updates it in write through the alias exports" in export
    assert "While the DAG is paused, it misses updates." in export


def test_a_condition_is_put_in_words(home):
    expected = f"waits for {MARKUP} and (a or nowhere (which no DAG declares)) to be updated."
    assert expected in text_of(html_of(home, "/dags/choosy"))
    assert "on orders & rates" in text_of(html_of(home, "/dags", q="report"))


def test_the_graph_draws_what_is_around_the_selection(home):
    assert drawn(html_of(home, "/assets")) > {"dag:load", "dag:parent", "uri:x-markup"}
    assert drawn(html_of(home, "/assets", focus="dag:child")) == {"dag:parent", "dag:child"}
    follower = html_of(home, "/assets", focus="dag:follower")
    assert drawn(follower) == {"dag:source", "dag:gone", "dag:follower"}
    assert "missing DAG" in follower
    around_orders = {"dag:load", "uri:s3://lake/orders", "dag:report", "uri:s3://lake/rates"}
    assert drawn(html_of(home, "/assets", focus="uri:s3://lake/orders")) == around_orders
    assert "linked has no link to an asset or to another DAG." in html_of(home, "/assets", focus="dag:linked")


def test_a_triggered_run_and_its_task_link_to_each_other(home):
    run_id = home.finished("parent")
    home.ended(f"of_{run_id}", "child")
    task = html_of(home, address := f"/dags/parent/runs/{run_id}/tasks/launch")
    assert f"launch started the run of_{run_id} of child, which succeeded." in text_of(task)
    child = html_of(home, link_to(task, f"of_{run_id}"))
    assert f"The run was started by launch in the run {run_id} of parent." in text_of(child)
    assert link_to(child, "launch") == address
    [origin] = why(home, "child", f"of_{run_id}")["dependencies"]
    assert origin["mentions"][0] | {"dag_id": "parent", "run_id": run_id} == origin["mentions"][0]


def test_a_sensor_names_the_run_that_it_awaits_or_says_that_there_is_none(home):
    date = "2022-05-06T00:00:00+00:00"
    near = home.begin("source", logical_date="2022-05-06T06:00:00Z")
    home.open(f"work-{near}")
    run_id = home.begin("follower", logical_date=date)
    waiting = {"poking": "running", "after": "none", "rescheduling": "up_for_reschedule", "deferring": "deferred"}
    wait_until(lambda: home.tasks(run_id, "follower") == waiting)
    missing = f"waits for a run of source at {date}, and there is none at that date. The nearest is {near}, at"
    wait_until(lambda: f"poking {missing}" in why(home, "follower", run_id, "after")["text"])
    assert "of source at 2022-05-06 00:00:00, and" in text_of(html_of(home, f"/dags/follower/runs/{run_id}"))
    assert f"to poke again: it waits for a run of source at {date};" in why(home, "follower", run_id)["text"]
    assert "and there is no such DAG." in why(home, "follower", run_id, "deferring")["text"]

    assert "others=source" in html_of(home, f"/dags/follower/runs/{run_id}/tasks/poking")
    awaited = home.begin("source", logical_date=date)
    home.reached(f"work-{awaited}")
    wait_until(lambda: home.tasks(awaited, "source") == {"work": "running"})
    page = html_of(home, f"/dags/follower/runs/{run_id}")
    assert f"poking waits for work in the run {awaited} of source: work is running." in text_of(page)
    assert f"rescheduling waits for the run {awaited} of source, which is running." in text_of(page)
    assert link_to(page, awaited) == f"/dags/source/runs/{awaited}"
    source = html_of(home, link_to(page, awaited))
    assert f"rescheduling in the run {run_id} of follower waits for this run." in text_of(source)
    assert "waits for this run" not in html_of(home, f"/dags/source/runs/{near}")
    home.open(f"work-{awaited}")


def test_extra_links_are_stored_by_the_try_and_only_web_addresses_are_followed(home):
    run_id = home.finished("linked", logical_date="2022-01-01T00:00:00Z")
    assert home.tasks(run_id, "linked") == {"own": "success", "any_key": "success", "failing": "failed"}
    assert "pulled 42" in home.notes

    def links(task_id):
        return home.http.get(f"/api/v2/dags/linked/dagRuns/{run_id}/taskInstances/{task_id}/links").json()[
            "extra_links"
        ]

    everywhere = {"Runbook": "https://wiki.test/linked"}
    assert links("any_key") == everywhere
    assert links("failing") == everywhere | {"Console": "https://console.test/failing"}
    own = {"Result": "https://jobs.test/42", "Dated": "/dags?q=2022", "Raises": None, MARKUP: None, "Split": None}
    assert links("own") == everywhere | own
    page = html_of(home, f"/dags/linked/runs/{run_id}/tasks/own")
    assert link_to(page, "Result") == "https://jobs.test/42"
    assert "script:alert" not in page.lower()
    assert "The extra link 'Raises' failed" in unescape(page)


def previewed(home, dag_id, **fields):
    """Returns the preview, and the form that its button sends."""
    form = {"max_active_runs": "10"} | {name.removesuffix("_"): value for name, value in fields.items()}
    page = home.http.post(f"/dags/{dag_id}/backfills/new", data=form).raise_for_status().text
    return page, form | {"once": value_of(page, "once"), "start": value_of(page, "start")}


def started(home, dag_id, form):
    reply = home.http.post(f"/dags/{dag_id}/backfills/new", data=form)
    assert reply.status_code == 303, text_of(reply.text)
    return reply.headers["location"]


def shows(home, address, text):
    wait_until(lambda: text in text_of(html_of(home, address)))


def test_a_backfill_starts_what_was_previewed_and_only_once(home):
    new = "/dags/nightly/backfills/new"
    _, stale = previewed(home, "nightly", from_="2021-03-01", to="2021-03-03", reprocess="failed")
    _, form = previewed(home, "nightly", from_="2021-03-01", to="2021-03-02")
    assert home.client("Viewer").post(new, data=form).status_code == 403
    assert home.http.post(new, data=form | {"to": "2021-03-09"}).status_code == 409
    first = started(home, "nightly", form)
    shows(home, first, "ended with failures 2 of 2 runs ended, 1 failed")
    assert started(home, "nightly", form) == first

    again = home.http.post(new, data=stale)
    assert (again.status_code, "Nothing was started" in again.text) == (409, True)
    rows = "01 00:00 left Its run succeeded 2021-03-02 00:00 rerun Its run failed 2021-03-03 00:00 new It has no run"
    assert rows in text_of(again.text)
    assert text_of(html_of(home, "/dags/nightly/backfills")).count(" runs ended") == 1
    second = started(home, "nightly", stale | {"start": value_of(again.text, "start")})
    shows(home, second, "2 of 2 runs ended, 1 failed")
    assert link_to(html_of(home, "/backfills"), f"Backfill {second.rpartition('/')[2]}") == second

    year, _ = previewed(home, "nightly", from_="2021-01-01", to="2021-12-31", backwards="on")
    assert "2021-12-31 00:00 to 2021-03-04 00:00 (303 dates) new" in text_of(year)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_these_pages_pass_axes_checks_and_fit_a_phone(own_home, browser):
    home = own_home
    _, form = previewed(home, "nightly", from_="2021-03-01", to="2021-03-03")
    shows(home, backfill := started(home, "nightly", form), "3 of 3 runs ended")
    runs = [f"/dags/{each}/runs/{home.finished(each)}" for each in ("load", "parent", "linked")]
    assets = ["/assets", link_to(html_of(home, "/dags/report"), "orders"), "/dags/report"]
    backfills = ["/backfills", backfill, "/dags/nightly/backfills", "/dags/nightly/backfills/new"]
    with browser.new_context(base_url=home.address) as context:
        context.add_cookies([{"name": "turnout_login", "value": home.token("admin"), "url": home.address}])
        page, faults = context.new_page(), {}
        for address in [*assets, *runs, f"{runs[2]}/tasks/own", *backfills]:
            assert page.goto(address).ok, address
            faults |= faults_of(page)
        page.fill("[name=from]", "2021-02-27"), page.fill("[name=to]", "2021-03-05")
        page.get_by_role("button", name="Preview").click()
        page.get_by_text("Its run failed").wait_for()
        assert faults | faults_of(page) == {}


def test_a_wrong_backfill_is_refused_with_its_fields_kept(home):
    form = {"from": "2021-03-05", "to": "", "max_active_runs": "0", "conf": MARKUP}
    reply = home.http.post("/dags/nightly/backfills/new", data=form)
    assert (reply.status_code, value_of(reply.text, "from")) == (400, "2021-03-05")
    assert re.findall(r'id="(\w+)-error"', reply.text) == ["to", "max_active_runs", "conf"]
    reply = home.http.post(
        "/dags/nightly/backfills/new", data=form | {"to": "2021-03-01", "max_active_runs": "1", "conf": ""}
    )
    assert (reply.status_code, "is after the last" in reply.text) == (400, True)
    assert "has no repeating schedule" in html_of(home, "/backfills", dag="load")


def test_a_cancelled_backfill_leaves_the_runs_that_it_has_not_restarted(home):
    days = {"from_": "2021-01-01", "to": "2021-01-03"}
    shows(home, started(home, "weekly", previewed(home, "weekly", **days)[1]), "succeeded 3 of 3 runs ended")
    options = {"to": "2021-01-04", "reprocess": "completed", "max_active_runs": "1", "conf": '{"hold": true}'}
    address = started(home, "weekly", previewed(home, "weekly", **days | options)[1])
    home.reached("weekly-2021-01-01")
    assert address in html_of(home, "/backfills", show="active")

    home.http.post(address, data={"action": "pause"})
    assert "It begins no more runs until it is resumed" in html_of(home, address)
    home.http.post(address, data={"action": "resume"})
    assert "until it is resumed" not in html_of(home, address)
    assert home.client("Viewer").post(address, data={"action": "cancel"}).status_code == 403
    page = text_of(home.http.post(address, data={"action": "cancel"}, follow_redirects=True).text)
    assert "2 earlier runs had not been restarted, and stay as they were" in page
    assert "1 new run had not begun, and was marked as failed" in page
    assert f"admin cancelled the backfill {address.rpartition('/')[2]}" in page
    home.open("weekly-2021-01-01")
    shows(home, address, "cancelled 2 of 2 runs ended")
    kept = "/dags/weekly/runs/backfill__2021-01-03T00:00:00+00:00/tasks/fill"
    assert '"2021-01-03"' in text_of(html_of(home, kept, tab="xcoms"))
    assert [state for run_id, state in home.runs("weekly").items() if "2021" in run_id] == ["success"] * 3 + ["failed"]


def test_a_large_graph_is_drawn_in_part_and_follows_its_files(home):
    assert "around" not in text_of(html_of(home, "/assets"))
    many = """
from airflow.sdk import Asset

for number in range(60):
    with DAG(f"fan{number}", schedule=Asset("hub")):
        noting("only")
"""
    home.add_dag(many, "many.py")
    wait_until(lambda: "around hub" in html_of(home, "/assets"))
    page = html_of(home, "/assets", q="hub")
    assert (len(drawn(page)), "asset +50" in page) == (11, True)
    last = text_of(html_of(home, link_to(page, "hub"), start=56))
    assert (last.count("is scheduled on it"), "57 to 60 of 60" in last) == (4, True)
    (home.home / "dags/many.py").unlink()
    wait_until(lambda: "around" not in text_of(html_of(home, "/assets")))
