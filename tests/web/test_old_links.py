"""The links that Airflow 2 put in alerts."""

import pytest
from served import MARKUP

RUN_ID, DATE = "manual__2019-03-04T05:06:07.000008+00:00", "2019-03-04T05:06:07.000008+00:00"
ESCAPED = "2019-03-04T05%3A06%3A07.000008%2B00%3A00"
RUN = f"/dags/etl/runs/{RUN_ID}"
TASK, INDEX = f"{RUN}/tasks/numbers", f"{RUN}/tasks/double?map_index=1"

LINKS = {
    # `ti.log_url` up to Airflow 2.8, then in 2.9, then in 2.11.
    f"/log?execution_date={ESCAPED}&task_id=numbers&dag_id=etl&map_index=-1": TASK,
    f"/dags/etl/grid?dag_run_id=manual__{ESCAPED}&task_id=double&map_index=1&tab=logs": INDEX,
    f"/dags/etl/grid?dag_run_id=manual__{ESCAPED}&task_id=numbers&base_date={ESCAPED}&tab=logs": TASK,
    f"/confirm?task_id=numbers&dag_id=etl&dag_run_id=manual__{ESCAPED}&upstream=false&downstream=true&state=success": (
        f"{RUN}/revise?action=success&task=numbers&downstream=true"
    ),
    # As teams write them in their own callbacks.
    f"/log?dag_id=etl&task_id=report.flaky&execution_date={DATE}&try_number=1": f"{RUN}/tasks/report.flaky?attempt=1",
    "/task?dag_id=etl&task_id=numbers&execution_date=2019-03-04 07:06:07.000008+0200": TASK,
    "/xcom?dag_id=etl&task_id=numbers&execution_date=2019-03-04T05:06:07.000008Z": f"{TASK}?tab=xcoms",
    f"/dags/etl/grid?dag_run_id={RUN_ID}&task_id=numbers&tab=graph": f"{RUN}?task=numbers",
    f"/dags/etl?dag_run_id={RUN_ID}": RUN,
    f"/dags/etl/graph?execution_date={DATE}": RUN,
    f"/graph?dag_id=etl&root=&execution_date={ESCAPED}": RUN,
    f"/dags/etl/gantt?run_id={RUN_ID}": f"{RUN}/timeline",
    "/graph?dag_id=idle&execution_date=": "/dags/idle/graph",
    "/tree?dag_id=etl&num_runs=25": "/dags/etl",
    "/dags/etl/grid": "/dags/etl",
    "/dags/etl/calendar": "/dags/etl/history",
    "/trigger?dag_id=etl": "/dags/etl/trigger",
    "/home?status=paused&tags=sales&search=e": "/dags?q=e&tag=sales&show=paused",
    "/variable/list/": "/variables",
}


@pytest.fixture(scope="module", autouse=True)
def run(site):
    site.finished("etl", RUN_ID, logical_date=DATE)


def test_each_link_leads_to_its_page(site):
    assert {link: site.http.get(link).headers.get("location") for link in LINKS} == LINKS
    assert {site.http.get(page, follow_redirects=True).status_code for page in {*LINKS.values()}} == {200}


def test_a_link_survives_the_login(site):
    browser = site.client()
    login = browser.get(f"/log?dag_id=etl&task_id=numbers&execution_date={DATE}", follow_redirects=True)
    form = {"username": "admin", "password": site.passwords["admin"], "next": login.url.params["next"]}
    page = browser.post("/login", data=form, follow_redirects=True)
    assert (login.url.path, page.url.path, "Counting" in page.text) == ("/login", TASK, True)


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({"execution_date": "1999-01-01"}, 404, "etl has no run for 1999-01-01T00:00:00+00:00."),
        ({"execution_date": MARKUP}, 400, "is not a date"),
        ({"dag_run_id": MARKUP}, 404, "etl has no run"),
        ({"map_index": "x"}, 422, "map_index: Input should be a valid integer"),
    ],
)
def test_a_link_to_nothing_says_so(site, query, status, message):
    page = site.http.get("/log", params={"dag_id": "etl", "task_id": "numbers"} | query)
    assert (page.status_code, message in page.text, "<img src=x" in page.text) == (status, True, False)


def test_a_link_leads_only_within_the_site(site):
    reply = site.http.get("/tree", params={"dag_id": "../..//elsewhere.invalid\r\nX: y"})
    assert reply.headers["location"] == "/dags/..%252F..%252F%252Felsewhere.invalid%0D%0AX:%20y"
