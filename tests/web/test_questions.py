"""Answering tasks through the REST API and the pages."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from page_checks import faults_of
from playwright.sync_api import expect
from served import MARKUP, SECRET, Site

from turnout.web.pages import markdown

DAGS = f"""
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLOperator
from airflow.sdk import Param

MARKUP = {MARKUP!r}
BODY = '''
    # Release
    **12** files, see [the diff](https://example.com/diff).

    | table | rows |
    |---|--:|
    | orders | 1,200 |
'''

def link(context):
    filled = dict(options=["eu", "us"], params_input=dict(rows=7))
    note(HITLOperator.generate_link_to_ui_from_context(context=context, base_url="http://site", **filled))

with DAG("gate"):
    users = [dict(id="admin", name="Admin"), dict(id="3", name="Op")]
    ApprovalOperator(task_id="approve", subject="Ship {{{{ run_id }}}}?", assigned_users=users) >> noting("ship")

with DAG("entry", params=dict(of_dag=1)):
    HITLOperator(
        task_id="ask",
        subject="Where? " + MARKUP,
        body=BODY + "\\n    " + MARKUP,
        options=["eu", "us", MARKUP],
        multiple=True,
        params=dict(rows=Param(type="integer", minimum=1), api_token=os.environ["TEST_SECRET"]),
        notifiers=link,
    )
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One of its own, since other tests count the DAGs of theirs."""
    served = Site(tmp_path_factory.mktemp("site"))
    try:
        served.serve().add_dag(DAGS, "asking.py")
        wait_until(lambda: served.http.get("/api/v2/dags/gate").is_success)
        yield served
    finally:
        served.close()


def asking(site, dag_id):
    run_id = site.begin(dag_id)
    wait_until(lambda: "awaiting_input" in site.tasks(run_id, dag_id).values())
    return run_id


def test_the_official_client_answers_and_a_cleared_task_asks_again(site):
    from airflow_client import client

    api = client.TaskInstanceApi(client.ApiClient(client.Configuration(site.address, access_token=site.token("admin"))))
    task = ("gate", run := asking(site, "gate"), "approve", -1)

    def listed(**filters):
        return [each.subject for each in api.get_hitl_details("~", run, **filters).hitl_details]

    def answer(option):
        return api.update_hitl_detail(*task, client.UpdateHITLDetailPayload(chosen_options=[option]))

    detail = api.get_hitl_detail(*task)
    assert (detail.options, detail.task_instance.state.value) == (["Approve", "Reject"], "awaiting_input")
    assert listed(response_received=False, state=["awaiting_input"], subject_search="ship") == [f"Ship {run}?"]
    assert listed(response_received=True) == listed(task_id="ship") == listed(body_search="x") == []
    assert site.http.get(f"/api/v1/dags/gate/dagRuns/{run}/taskInstances/approve").json()["state"] == "deferred"
    assert "it chooses nothing" in site.http.get(f"/dags/gate/runs/{run}/revise?task=approve&action=success").text
    with pytest.raises(client.exceptions.BadRequestException, match="is not an option"):
        answer("Maybe")

    assert answer("Reject").responded_by.name == "admin"
    site.ended(run, "gate")
    assert site.tasks(run, "gate") == {"approve": "success", "ship": "skipped"}
    assert listed(responded_by_user_name=["admin"], order_by=["-responded_at"]) == [f"Ship {run}?"]
    assert "admin answered 'Reject'" in site("why", "gate", "ship", "--run", run).stdout
    assert "answered approve with 'Reject'" in html.unescape(site.http.get("/activity").text)

    site("tasks", "clear", "gate", "--run-id", run, "-t", "approve", "-y")
    wait_until(lambda: site.tasks(run, "gate")["approve"] == "awaiting_input")
    assert [each.response_received for each in api.get_hitl_details("gate", run).hitl_details] == [False]
    stale = {"chosen_options": ["Approve"], "request_created_at": detail.created_at.isoformat()}
    address = f"/api/v2/dags/gate/dagRuns/{run}/taskInstances/approve/-1/hitlDetails"
    assert site.http.patch(address, json=stale).status_code == 409
    answer("Approve")
    wait_until(lambda: site.tasks(run, "gate")["ship"] == "success")
    assert [api.get_hitl_detail_try_detail(*task, each).chosen_options for each in (1, 2)] == [["Reject"], ["Approve"]]
    assert "Earlier questions" in site.http.get(f"/dags/gate/runs/{run}/tasks/approve/required_actions").text


def test_only_an_assigned_user_answers_and_only_the_first(site):
    run = asking(site, "gate")
    address = f"/api/v2/dags/gate/dagRuns/{run}/taskInstances/approve/-1/hitlDetails"
    form = f"/dags/gate/runs/{run}/tasks/approve/required_actions"
    outsider = site.client("User")
    assert "assigned to admin and Op" in outsider.patch(address, json={"chosen_options": ["Approve"]}).text
    assert outsider.post(form, data={"launch": 1, "chosen": 0}).status_code == 403
    assert "User cannot answer it" in outsider.get(form).text

    answers = [
        (site.client(name), {"chosen_options": [option]})
        for name, option in [("admin", "Approve"), ("Op", "Reject")] * 3
    ]
    with ThreadPoolExecutor(len(answers)) as pool:
        replies = list(pool.map(lambda each: each[0].patch(address, json=each[1]), answers))

    first, *others = sorted(replies, key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in (first, *others)] == [200, *[409] * 5]
    user, [option] = first.json()["responded_by"]["id"], first.json()["chosen_options"]
    assert all(f"{user} answered {option!r}" in reply.json()["detail"] for reply in others)
    late = site.http.post(form, data={"launch": 1, "chosen": 0})
    assert late.status_code == 409 and f"{user} answered" in late.text
    site.ended(run, "gate")
    assert site.tasks(run, "gate")["ship"] == {"Approve": "success", "Reject": "skipped"}[option]


def test_the_form_checks_its_values_and_keeps_text_and_secrets(site):
    run = asking(site, "entry")
    form = f"/dags/entry/runs/{run}/tasks/ask/required_actions"
    for address in ("/", f"/dags/entry/runs/{run}", f"/dags/entry/runs/{run}/tasks/ask", f"{form}?rows=x"):
        text = site.http.get(address).text
        assert form in text and "<img src=x" not in text and SECRET not in text, address
    assert "invalid value for rows" in text and "of_dag" not in text and "<strong>12</strong>" in text

    wrong = site.http.post(form, data={"launch": 1, "param.rows": 0})
    assert wrong.status_code == 400 and wrong.text.count('class="mistake"') == 2
    assert site.http.post(form, data={"launch": 1, "param.rows": 3, "chosen.0": "on", "chosen.2": "on"}).is_redirect

    site.ended(run, "entry")
    [(stored,)] = site.sql("SELECT value FROM turnout_xcoms WHERE task_id = 'ask' ORDER BY run DESC LIMIT 1")
    assert SECRET in stored
    shown = site.http.get(f"/api/v2/dags/entry/dagRuns/{run}/taskInstances/ask/-1/hitlDetails").json()
    assert (shown["chosen_options"], shown["params_input"]) == (["eu", MARKUP], {"rows": 3, "api_token": "***"})
    assert SECRET not in site.http.get(form).text + site.http.get("/activity").text + str(shown)


def test_markdown_loads_and_runs_nothing():
    text = "<script>x</script> [a](javascript:x) ![b](https://example.com/b.png)\n\n| c |\n|--:|\n| d |"
    assert not re.search(r'<script|<img|href="javascript|style=', markdown.rendered(text))


@pytest.mark.slow
def test_a_notifiers_link_leads_to_the_form_filled_in(page, site):
    asking(site, "entry")
    page.goto(site.notes[-1].removeprefix("http://site"))
    expect(page.get_by_label("rows")).to_have_value("7")
    faults = faults_of(page)
    page.get_by_label("us", exact=True).uncheck()
    page.get_by_role("button", name="Answer").click()

    expect(page.locator("#answer")).to_contain_text("admin answered eu at")
    expect(page.locator("#task-state")).to_have_text("success")
    faults |= faults_of(page)
    run = asking(site, "gate")
    for address in ("/", f"/dags/gate/runs/{run}", f"/dags/gate/runs/{run}/tasks/approve/required_actions"):
        page.goto(address)
        faults |= faults_of(page)
    assert faults == {}
