"""The overview, the lists of runs and task instances, and the pools' users."""

import re
from html import unescape

import pytest
from harness import wait_until
from page_text import visible

DAGS = """
def check(params):
    if params["fails"]:
        raise LookupError("no rows for " + get_current_context()["dag"].dag_id)

for name in ("hourly", "cleaned", "refilled"):
    with DAG(f"x_{name}", params={"fails": True}, tags=["x_night"]):
        loading = task(check, task_id="load", queue=f"q_{name}")()
        if name == "cleaned":
            loading >> noting("tidy", trigger_rule="all_done")

with DAG("x_pooled"):
    gated("hold", "x-{run_id}", pool="x_one")

with DAG("x_late", max_active_runs=1):
    gated("slow", "x-{run_id}", sla=timedelta(milliseconds=1))

with DAG("x_hopeless", max_consecutive_failed_dag_runs=1):
    task.branch(lambda: {}["arm"], task_id="choose")() >> [noting("left"), noting("right")]
"""


@pytest.fixture(scope="module")
def site(site):
    path = site.add_dag(DAGS, "across.py")
    wait_until(lambda: site.http.get("/api/v2/dags/x_hopeless").is_success)
    yield site
    path.unlink()
    wait_until(lambda: not site.sql("SELECT 1 FROM turnout_dags WHERE is_active AND dag_id = 'x_hopeless'"))


def cause(site, title, **query):
    """The HTML of the overview's cause with this title, or None."""
    for section in ("failed", "late", "stuck", "person"):
        articles = site.http.get("/", params={"section": section} | query).raise_for_status().text.split("<article")
        if found := next((each for each in articles[1:] if title in visible(each.partition("</h3>")[0])), None):
            return found.partition("</article>")[0]
    return None


def picks(html):
    return list(map(unescape, re.findall(r'name="pick" value="([^"]+)"', html)))


def link(html, text):
    found = re.search(rf'href="([^"]+)"[^>]*>{text}', html)
    return found and unescape(found[1])


def confirm(site, preview):
    return site.http.post(unescape(re.search(r'method="post" action="([^"]*revise[^"]+)"', preview)[1]))


def test_every_failure_of_a_night_is_found_under_its_cause(site):
    site.finished("x_hourly", logical_date="2031-01-01T01:00:00Z")
    site.finished("x_hourly", logical_date="2031-01-01T03:00:00Z", conf={"fails": False})
    site.finished("x_cleaned")
    site.finished("x_refilled", logical_date="2031-01-01T00:00:00Z")
    site.finished("x_refilled", logical_date="2019-01-01T00:00:00Z", conf={"fails": False})

    found = cause(site, "LookupError at across.py")
    assert "in 3 DAGs" in visible(found)
    assert "Traceback" in site.http.get(link(found, "x_refilled")).text
    assert cause(site, "LookupError at across.py", until="2020-01-01") is None
    listed = site.http.get("/", params={"q": "x_", "tag": "x_night", "show": "failed"}, follow_redirects=True).text
    assert re.findall(r'class="name"[^>]*>(\w+)<', listed) == ["x_cleaned", "x_hourly", "x_refilled"]
    assert "2031-01-01 00:00" in visible(listed)


def test_a_full_pool_shows_who_holds_it_and_warns_before_it_is_deleted(site):
    saved = site.http.post("/pools", data={"name": " x_one ", "slots": "1"}, follow_redirects=True)
    assert "The pool x_one was saved" in visible(saved.text)
    site.reached(f"x-{(holder := site.begin('x_pooled'))}")
    waiter = site.begin("x_pooled")

    found = wait_until(lambda: cause(site, "The pool x_one is full"))
    holding, waiting = site.http.get(link(found, "Who holds it")).text.split("Waiting to start", 1)
    assert (f"/{holder}/tasks/hold" in holding, f"/{waiter}/tasks/hold" in waiting) == (True, True)
    assert link(site.http.get(link(found, "x_pooled")).text, "Who holds") == "/pools?q=x_one"
    assert len(picks(site.http.get("/tasks?pool=x_one&state=scheduled").text)) == 1

    warned = site.http.post("/pools", data={"edit": "x_one", "delete": ""})
    assert "x_pooled use the pool x_one. It has 1 begun and 1 waiting" in visible(warned.text)
    assert cause(site, "The pool x_one is full")
    site.http.post("/pools", data={"edit": "x_one", "delete": "anyway"})
    assert f"/{waiter}/tasks/hold" in cause(site, "The pool x_one does not exist")
    assert "x_one does not exist" in visible(site.http.get("/pools").text)
    for run_id in (waiter, holder):
        site.http.patch(f"/api/v2/dags/x_pooled/dagRuns/{run_id}", json={"state": "failed"}).raise_for_status()
    assert f"/runs/{waiter}" in wait_until(lambda: cause(site, "The run failed because admin marked"))


def test_a_missed_sla_a_limit_and_a_file_that_does_not_load_are_shown(site):
    run_id = site.begin("x_late")
    assert f"/{run_id}/tasks/slow" in wait_until(lambda: cause(site, "The task slow missed its sla"))
    site.reached(f"x-{run_id}")
    behind = site.begin("x_late")
    assert f'/runs/{behind}"' in wait_until(lambda: cause(site, "The DAG is at its max_active_runs of 1"))
    for each in (run_id, behind):
        site.open(f"x-{each}")
        site.ended(each, "x_late")
    assert "ImportError" in cause(site, "broken.py does not load")


def test_a_dag_that_the_scheduler_paused_waits_for_a_person_and_previews_say_so(site):
    run_id = site.finished("x_hopeless")
    assert "its last run failed" in cause(site, "The scheduler paused")

    marking = f"/dags/x_hopeless/runs/{run_id}/revise?task=choose&action=success"
    assert "every arm will run" in site.http.get(marking).text
    assert "every arm" not in site.http.get(marking.replace("choose", "left")).text
    clearing = site.http.get(link(cause(site, "KeyError at across.py"), "Clear it")).text
    assert "x_hopeless will wait until it is unpaused" in visible(clearing)
    assert confirm(site, clearing).status_code == 303
    assert f"/runs/{run_id}" in cause(site, "Their DAG is paused")
    site.http.delete(f"/api/v2/dags/x_hopeless/dagRuns/{run_id}").raise_for_status()


def test_a_selection_is_changed_as_previewed_or_not_at_all(site):
    date, within = "2032-01-01T00:00:00Z", {"since": "2032-01-01", "until": "2032-01-02", "tag": "x_night"}
    made = {dag_id: site.finished(dag_id, logical_date=date) for dag_id in ("x_hourly", "x_cleaned", "x_refilled")}

    def states():
        return [site.tasks(run_id, dag_id)["load"] for dag_id, run_id in made.items()]

    def listed(path="/tasks", **query):
        return picks(site.http.get(path, params=within | query).text)

    assert [len(listed(**query)) for query in ({}, {"state": "failed"}, {"queue": "q_hourly"})] == [4, 3, 1]
    assert [len(listed("/runs", **query)) for query in ({}, {"state": "success"}, {"dag": "x_hourly"})] == [3, 1, 1]
    chosen = listed(queue="q_hourly") + listed(queue="q_cleaned")
    assert site.client("Viewer").get("/tasks/revise", params={"pick": chosen}).status_code == 403
    stale = site.http.get("/tasks/revise", params=within | {"state": "failed", "every": "on", "action": "skipped"}).text

    done = confirm(site, site.http.get("/tasks/revise", params={"pick": chosen, "action": "success"}).text)
    assert "made in 2 runs" in site.http.get(done.headers["location"]).text
    assert states() == ["success", "success", "failed"]
    again = confirm(site, stale)
    assert (again.status_code, states()) == (409, ["success", "success", "failed"])
    assert "Mark tasks in 1 run as skipped" in visible(again.text)

    ending = {"pick": listed("/runs", dag="x_refilled"), "action": "success"}
    confirm(site, site.http.get("/runs/revise", params=ending).text)
    assert (site.runs("x_refilled")[made["x_refilled"]], states()) == ("success", ["success"] * 3)


@pytest.mark.parametrize("address", ["/?since=soon", "/runs?after=1.5:x", "/tasks?after=nan:1", "/tasks?dag=%00"])
def test_a_damaged_address_is_explained(site, address):
    assert site.http.get(address).status_code == 400
