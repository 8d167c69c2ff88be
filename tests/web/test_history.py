"""The pages of past runs: their order, the calendar, durations, the timeline, and what a run's page leads to."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from harness import wait_until
from page_text import visible
from playwright.sync_api import expect

from turnout.analysis.summary import duration
from turnout.web.pages.history import axis

DAGS = """
    from datetime import timedelta
    from airflow.providers.standard.operators.empty import EmptyOperator

    with DAG("dated", schedule="@daily", start_date=datetime(2100, 1, 30)):
        EmptyOperator(task_id="only")

    with DAG("sixfold"):
        @task(map_index_template="part_{{ ti.map_index }}")
        def load(n):
            assert n != 3

        load.expand(n=task(lambda: list(range(6)), task_id="parts")()) >> EmptyOperator(task_id="publish")

    with DAG("many"):
        EmptyOperator.partial(task_id="each").expand(doc=list(map(str, range(130))))

    with DAG("queueing"):
        gated("holder", "holder-{run_id}", pool="single", priority_weight=9)
        noting("waiter", pool="single", sla=timedelta(milliseconds=1))
"""
TALL = """
    from airflow.providers.standard.operators.empty import EmptyOperator

    with DAG("tall"):
        for number in range(90):
            EmptyOperator(task_id=f"step_{{number:02}}")
        task(lambda: 1 / 0, task_id="{}")()
"""


@pytest.fixture(scope="module")
def http(site):
    site.http.post("/api/v2/pools", json={"name": "single", "slots": 1}).raise_for_status()
    site.add_dag(DAGS, "history.py")
    wait_until(lambda: site.http.get("/api/v2/dags/queueing").is_success)
    yield site.http
    (site.home / "dags/history.py").unlink()


@pytest.fixture(scope="module")
def days(site, http):
    """A run for each of 60 days from 2020-01-01, made from the latest to the earliest."""
    dates = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(number) for number in range(60)]
    for date in reversed(dates):
        site.begin("dated", f"on{date:%m%d}", logical_date=date.isoformat())
    site.succeeded(60, "dated")
    return [f"on{date:%m%d}" for date in dates]


@pytest.fixture(scope="module")
def sixfold(site, http):
    return site.finished("sixfold")


def link(html, text):
    found = re.search(rf'<a [^>]*href="([^"]+)"[^>]*(?:>|aria-label="){text}', html)
    return found and unescape(found[1])


def runs_in(html):
    return list(dict.fromkeys(re.findall(r'href="/dags/dated/runs/(\w+)"', html.partition("<table")[2])))


def test_the_grid_and_the_list_follow_the_date_and_a_link_keeps_its_runs(site, http, days):
    grid, listed = http.get("/dags/dated").text, http.get("/dags/dated/runs").text
    assert (runs_in(grid), runs_in(listed), link(grid, "Newer runs")) == (days[-25:], days[:-51:-1], None)
    assert "2020-02-05" in visible(grid)
    assert http.get("/dags/dated/graph").headers["location"].endswith(days[-1])
    older, by_offset = link(grid, "Older runs"), http.get("/dags/dated/runs?start=50").headers["location"]

    twin = site.finished("dated", logical_date="2020-03-01T00:00:00Z")
    assert runs_in(page := http.get(older).text) == days[10:35]
    assert runs_in(http.get(link(page, "Newer runs")).text) == days[35:]
    assert runs_in(http.get(by_offset).text) == days[9::-1]
    http.delete(f"/api/v2/dags/dated/dagRuns/{twin}").raise_for_status()


def test_going_to_a_date(site, http, days):
    assert runs_in(http.get("/dags/dated?date=2020-01-03").text) == days[:3]
    assert runs_in(http.get("/dags/dated/runs?date=2020-01-03&time=00:00&state=success").text) == days[2::-1]
    [(third,)] = site.sql("SELECT id FROM turnout_runs WHERE dag_id = 'dated' AND run_id = 'on0103'")
    assert runs_in(http.get(f"/dags/dated?before={third}").text) == days[:2]
    too_early = http.get("/dags/dated?date=2019-01-01").text
    assert runs_in(http.get(link(too_early, "Newer runs")).text) == days[:25]
    for query in ("date=soon", "date=0001-01-01", "date=2020-01-01&time=25:00", "upto=nan_1"):
        assert http.get(f"/dags/dated/history?{query}").is_client_error, query
    for query in ("date=1900-01-01", "date=8999-12-31", "upto=999999999999_1"):
        assert http.get(f"/dags/dated/history?{query}").is_success, query


def test_the_run_before_is_that_of_the_day_before_with_the_same_task(http, days):
    page = http.get("/dags/dated/runs/on0105?task=only").text
    assert link(page, "The run before") == "/dags/dated/runs/on0104?task=only"
    assert link(page, "The run after") == "/dags/dated/runs/on0106?task=only"


def test_the_calendar_has_past_and_planned_runs(site, http, days):
    def calendar(date):
        return dict(re.findall(r'class="day [^>]*title="([\d-]+): ([^"]*)', http.get(f"{path}?date={date}").text))

    path = "/dags/dated/history"
    http.patch("/api/v2/dags/dated/dagRuns/on0102", json={"state": "failed"}).raise_for_status()
    past = calendar("2020-01-15")
    http.patch("/api/v2/dags/dated/dagRuns/on0102", json={"state": "success"}).raise_for_status()
    assert (len(past), past["2020-01-02"], past["2020-02-29"]) == (60, "1 failed", "1 success")
    assert calendar("2099-12-01") == {"2100-01-30": "1 planned", "2100-01-31": "1 planned"}
    site.finished("hidden", logical_date="2003-03-03T00:00:00Z")
    assert "2003-03-03: 1 success, with failed tasks" in http.get("/dags/hidden/history?date=2003-03-03").text


def test_a_tasks_durations_lead_to_their_runs(http, sixfold):
    page = http.get("/dags/sixfold/history?task=load").text
    assert re.search(rf'href="/dags/sixfold/runs/{sixfold}\?task=load"><title>[^<]*: failed in \d', page)
    assert "publish It did not run." in visible(page)


def test_a_failure_is_at_the_top_of_a_tall_grid_even_after_a_rename(site, http):
    def rows(address):
        return re.findall(r'<tr data-id="(\w+)"', http.get(address).text)

    def deploy(name):
        site.add_dag(TALL.format(name), "tall.py")
        wait_until(lambda: http.get(f"/api/v2/dags/tall/tasks/{name}").is_success)

    deploy("old_name")
    site.finished("tall")
    assert rows("/dags/tall")[:2] == ["old_name", "step_00"]
    deploy("new_name")
    assert "Failed in these runs old_name no longer in the DAG" in visible(page := http.get("/dags/tall").text)
    assert (rows("/dags/tall?show=failed"), link(page, "Next")) == (["old_name"], "/dags/tall?row=step_40")
    assert rows("/dags/tall?row=step_89") == ["step_89", "new_name", "old_name"]
    (site.home / "dags/tall.py").unlink()


def test_a_run_leads_to_its_failed_log_and_what_if_repeats_it(http, sixfold):
    page = http.get(f"/dags/sixfold/runs/{sixfold}").text
    assert "Log of load[3] (part_3)" in visible(page)
    assert "AssertionError" in http.get(link(page, "<i[^>]*></i><span>Log of")).text
    simulated = http.get(link(page, "What if…"), follow_redirects=True).text
    assert "<title>load: 1 failed, 5 success" in simulated
    assert "This run does not have load[3]" in http.get(link(simulated, "2<")).text


def test_a_long_list_of_indexes_has_pages(site, http):
    page = http.get(f"/dags/many/runs/{site.finished('many')}?task=each").text
    assert "1 to 120 of 130" in page
    assert re.findall(r"map_index=(\d+)", http.get(link(page, "Next")).text) == list(map(str, range(120, 130)))


def test_the_timeline_says_what_was_waited_for_and_what_was_missed(site, http):
    run_id = site.begin("queueing")
    path = f"/dags/queueing/runs/{run_id}"
    site.reached(f"holder-{run_id}")
    wait_until(lambda: "waiter missed its sla, which was" in http.get(f"{path}/timeline").text)
    assert re.search(r'>holder</span><span class="soft"><time[^>]* data-seconds', http.get(path).text)
    site.open(f"holder-{run_id}")
    site.ended(run_id, "queueing")

    page = http.get(f"{path}/timeline").text
    assert re.findall(r'<tr data-id="(\w+)" class="on-path"', page) == ["waiter"]
    assert re.search(r'class="wait"[^>]*><title>waited for the pool single', page)
    assert "to reach the end of waiter" in page


def test_a_paused_run_points_to_the_switch(site):
    run_id = site.begin("idle")
    texts = [
        visible(site.http.get(f"/dags/idle{page}").text) for page in (f"/runs/{run_id}", f"/runs/{run_id}/timeline")
    ]
    site.http.delete(f"/api/v2/dags/idle/dagRuns/{run_id}")
    assert all(
        "is paused. The switch beside its name unpauses it." in each and "unpause idle" not in each for each in texts
    )


def test_no_two_marks_of_an_axis_read_the_same():
    for power in range(-30, 70):
        labels = list(axis.ticks(1.25**power).values())
        assert len(set(labels)) == len(labels) <= 6, labels
    assert [duration(each) for each in (120, 150, 3599.7, 7260)] == ["2 min", "2 min 30 s", "1 h", "2 h 1 min"]


def test_the_timeline_of_a_run_that_is_going_grows_by_itself(page, site):
    run_id = site.begin("held")
    site.reached(f"hold-{run_id}")
    page.clock.install()
    page.goto(f"/dags/held/runs/{run_id}/timeline")
    bar = page.locator("rect.running title")
    before = bar.text_content()
    wait_until(lambda: page.clock.run_for(5000) or bar.text_content() != before)
    site.open(f"hold-{run_id}"), site.open(f"again-{run_id}")
    expect(page.locator(".timeline tbody a")).to_have_text(["hold", "last"])


def test_checks_follow_the_file(page, site, http):
    def deploy(rule):
        source = f"with DAG('rechecked'):\n    noting('load') >> noting('tidy', trigger_rule='{rule}')"
        return site.add_dag(source, "rechecked.py")

    deploy("all_success")
    wait_until(lambda: http.get("/api/v2/dags/rechecked").is_success)
    page.goto("/dags/rechecked/checks")
    expect(page.get_by_text("The checks find no problem")).to_be_visible()
    path = deploy("all_done")
    expect(page.get_by_role("link", name="See it happen")).to_be_visible()
    page.close()
    path.unlink()


def test_on_a_phone_the_grid_opens_on_its_latest_runs(page, days):
    page.set_viewport_size({"width": 390, "height": 1400})
    page.goto("/dags/dated")
    runs = page.locator(".grid .bars a")
    expect(runs.last).to_be_in_viewport()
    expect(runs.first).not_to_be_in_viewport()
    expect(page.get_by_role("rowheader", name="only")).to_be_in_viewport()
