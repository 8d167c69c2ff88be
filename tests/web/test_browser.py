"""The pages in Chromium, as people use them."""

import json
import re

from harness import wait_until
from playwright.sync_api import expect


def box(page, task_id):
    return page.locator("a.box", has=page.locator("title", has_text=re.compile(f"^{task_id}:")))


def expect_state(page, task_id, state):
    expect(box(page, task_id)).to_have_class(re.compile(rf"\b{state}\b"))


def test_from_logging_in_to_a_rerun(visitor, site):
    page, run_id = visitor, site.new_id()
    page.goto("/?q=fork")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(site.passwords["admin"])
    page.get_by_role("button", name="Log in").click()

    page.get_by_role("link", name="Trigger fork").click()
    page.get_by_label("arm").select_option("right")
    page.get_by_text("run id, date and note").click()
    page.get_by_label("Run id").fill(run_id)
    page.get_by_role("button", name="Start the run").click()

    expect_state(page, "right", "running")
    expect(page.locator("#run-state")).to_have_text("running")
    site.open(f"right-{run_id}")
    expect(page.locator("#run-state")).to_have_text("success")

    box(page, "join").click()
    why = page.get_by_role("complementary")
    expect(why).to_contain_text("join was skipped: its rule all_success")
    expect(why).to_contain_text("the branch choose returned 'right'")
    expect(page.locator(".box.lit title")).to_have_text(["choose: success", "left: skipped", "join: skipped"])

    why.get_by_role("link", name="What if").click()
    expect_state(page, "right", "success")
    page.get_by_role("group", name="choose returns").get_by_role("link", name="left").click()
    expect_state(page, "right", "skipped")
    box(page, "left").click()
    page.get_by_role("group", name="left").get_by_role("link", name="fails").click()
    expect_state(page, "left", "failed")
    page.go_back()
    expect_state(page, "left", "success")

    page.goto(f"/dags/fork/runs/{run_id}?task=right")
    why.get_by_role("link", name="Clear").click()
    expect(page.get_by_role("button", name="Clear 2 tasks")).to_be_visible()
    page.get_by_label("Downstream").uncheck()
    (site.shared / f"right-{run_id}.open").unlink()
    page.get_by_role("button", name="Clear 1 task").click()
    expect_state(page, "right", "running")
    site.open(f"right-{run_id}")
    expect_state(page, "right", "success")
    assert site.tasks(run_id, "fork", "try_number")["right"] == 2


def test_a_log_grows_on_screen_while_its_task_runs(page, site):
    run_id = site.begin("held")
    site.reached(f"hold-{run_id}")
    page.goto(f"/dags/held/runs/{run_id}/tasks/hold")
    expect(page.get_by_role("log")).to_contain_text("Before the gate")
    page.get_by_label("Search the log").fill("half typ")
    site.open(f"hold-{run_id}")
    expect(page.get_by_role("log")).to_contain_text("After the gate")
    expect(page.locator("#task-state")).to_have_text("running")
    expect(page.get_by_label("Search the log")).to_have_value("half typ")
    site.open(f"again-{run_id}")
    expect(page.locator("#task-state")).to_have_text("success")


def test_a_page_warns_when_its_stream_is_refused_and_then_recovers(page, site):
    run_id = site.begin("held")
    # Not an event stream, which a browser takes as it takes an error, but without a word in the console.
    page.route("**/events?*", lambda route: route.fulfill(status=204))
    page.goto(f"/dags/held/runs/{run_id}")
    expect(warning := page.get_by_text("Not connected")).to_be_visible()
    page.unroute("**/events?*")
    expect(warning).to_be_hidden()
    site.open(f"hold-{run_id}"), site.open(f"again-{run_id}")
    expect(page.locator("#run-state")).to_have_text("success")


def test_by_keyboard_alone(page, site):
    site.finished("hidden")
    page.goto("/dags")
    page.keyboard.press("/")
    page.keyboard.type("hid")
    expect(page.locator("a.name")).to_have_text(["hidden"])
    page.locator("a.name").press("Enter")
    page.wait_for_url("**/dags/hidden")
    page.keyboard.press("2")
    page.wait_for_url("**/runs/*")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("complementary")).to_contain_text("after was stopped by a failure upstream")
    page.keyboard.press("/")
    page.keyboard.type("brok\n")
    expect_state(page, "broken", "selected")
    page.keyboard.press("l")
    expect(page.get_by_role("log")).to_contain_text("ZeroDivisionError")


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    light, dark = "rgb(246, 247, 249)", "rgb(14, 17, 22)"
    page.emulate_media(color_scheme="dark")
    page.goto("/pools")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


BEFORE_AN_EDIT = """
    with DAG("{0}"):
        task(lambda: print("Kept") or 7, task_id="gone")()
        task(lambda: 1 / 0, task_id="load")() >> noting("report")
"""
AFTER_AN_EDIT = """
    with DAG("{0}"):
        noting("load") >> [noting("report"), noting("added")]
"""


def deploy(site, source, dag_id):
    site.add_dag(source.format(dag_id), f"{dag_id}.py")
    wait_until(lambda: site.http.get(f"/api/v2/dags/{dag_id}").is_success)


def test_the_page_of_a_clearing_lists_what_the_chosen_version_runs_and_asks_again(page, site):
    deploy(site, BEFORE_AN_EDIT, "edited")
    run_id = site.finished("edited")
    deploy(site, AFTER_AN_EDIT, "edited")
    rows, run = page.get_by_role("table").locator("td.id"), f"/dags/edited/runs/{run_id}"
    page.goto(f"{run}/revise?task=load&downstream=on")
    expect(rows).to_have_text(["load", "report", "added", "gone"])
    page.get_by_role("link", name="This run's code").click()
    expect(rows).to_have_text(["load", "report"])
    expect(page.get_by_text("The run keeps version")).to_be_visible()
    page.get_by_role("link", name="Latest code").click()
    expect(page.get_by_text("(the latest), in place of version")).to_be_visible()
    site.http.patch(f"/api/v2/dags/edited/dagRuns/{run_id}/taskInstances/report", json={"new_state": "failed"})

    page.get_by_role("button", name="Clear 3 tasks").click()

    expect(page.get_by_role("alert").filter(has_text="has changed since your preview")).to_be_visible()
    assert site.tasks(run_id, "edited") == {"gone": "success", "load": "failed", "report": "failed"}
    page.get_by_role("button", name="Clear 3 tasks").click()
    expect(page.locator("#run-state")).to_have_text("success")
    page.goto(run)
    page.get_by_role("navigation", name="Removed tasks").get_by_role("link", name="gone").click()
    expect(page.locator("#task-state")).to_have_text("removed")
    expect(page.get_by_role("log")).to_contain_text("Kept")
    page.get_by_role("link", name="XComs").click()
    expect(page.get_by_role("row", name="return_value")).to_contain_text("7")
    for view in ("/timeline", "/details", "/tasks/gone?tab=history", "/tasks/gone?tab=fields", "/revise"):
        assert page.goto(run + view).ok, view
    assert page.goto(f"/dags/edited/what-if?like={run_id}").ok
    listed = site.http.get(f"/api/v2/dags/edited/dagRuns/{run_id}/taskInstances").json()["task_instances"]
    assert {each["task_id"]: each["state"] for each in listed}["gone"] == "removed"
    for view in ("", "/tries", "/dependencies", "/why", "/logs/1", "/xcomEntries"):
        assert site.http.get(f"/api/v2/dags/edited/dagRuns/{run_id}/taskInstances/gone{view}").is_success, view
    (site.home / "dags/edited.py").unlink()
    site.http.delete(f"/api/v2/dags/edited/dagRuns/{run_id}").raise_for_status()


def save(page, name="Save"):
    with page.expect_navigation() as loading:
        page.get_by_role("button", name=name).click()
    return loading.value.status


def test_an_edit_changes_only_what_was_typed_and_a_stale_one_loses_nothing(refused_page, site):
    page, extra = refused_page, '{ "v": 1.10,\r\n"é": "\\u00e9", "token": "hush" }'
    body = {"connection_id": "kept", "conn_type": "http"}
    site.http.post("/api/v2/connections", json=body | {"login": "two\r\nlines", "password": "old", "extra": extra})
    page.goto("/connections?edit=kept")
    page.get_by_label("Password").click()
    page.keyboard.type("new")
    page.get_by_label("Host").fill("mine")
    page.get_by_label("Search").fill("kept")
    page.wait_for_url("**q=kept")
    site.http.patch("/api/v2/connections/kept", json=body | {"host": "theirs", "port": 1})

    assert save(page) == 409
    expect(page.get_by_text("Someone else has made this: theirs")).to_be_visible()
    assert save(page) == 200

    stored = json.loads(site("connections", "export", "-").stdout)["kept"]
    expected = {"host": "mine", "port": 1, "login": "two\r\nlines", "password": "new", "extra": extra}
    assert {name: stored[name] for name in expected} == expected
    page.goto("/connections?edit=kept")
    page.get_by_label("Remove the secret").check()
    save(page)
    assert site.http.get("/api/v2/connections/kept").json()["password"] is None


def test_a_secret_in_json_survives_a_mistake_and_follows_its_item(refused_page, site):
    page, prod = refused_page, '{"name": "prod", "password": "b"}'
    site.http.post(
        "/api/v2/variables", json={"key": "sites", "value": f'[{{"name": "test", "password": "a"}}, {prod}]'}
    )
    page.goto("/variables?edit=sites")
    page.get_by_label("Value").fill('[{"name": "prod", "password": "***"},]')
    assert save(page) == 400
    page.get_by_label("Value").fill(page.get_by_label("Value").input_value().replace(",]", "]"))
    assert save(page) == 200
    assert site("variables", "get", "sites").stdout == f"[{prod}]\n"


def test_a_note_that_is_being_typed_outlasts_another(refused_page, site):
    page, run_id = refused_page, site.finished("hidden")
    page.goto(f"/dags/hidden/runs/{run_id}/details")
    stamp = page.locator("body").get_attribute("data-stamp")
    page.get_by_label("Note").fill("Mine")
    site.http.patch(f"/api/v2/dags/hidden/dagRuns/{run_id}", json={"note": "Theirs"})
    expect(page.locator("body")).not_to_have_attribute("data-stamp", stamp)

    assert save(page) == 409
    expect(page.get_by_text("Theirs", exact=True)).to_be_visible()
    assert save(page) == 200
    assert site.http.get(f"/api/v2/dags/hidden/dagRuns/{run_id}").json()["note"] == "Mine"


BEHIND = """
    from airflow.sdk import Param

    WHEN = {"at": Param(None, type=["null", "string"], format="duration"), "flag": True}
    dates = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 1, 14)}
    with DAG("behind", schedule="@daily", catchup=True, params=WHEN, is_paused_upon_creation=True, **dates):
        noting("only")
"""


def test_the_trigger_form_keeps_its_boxes_and_a_double_click_makes_one_run(refused_page, site):
    page = refused_page
    site.add_dag(BEHIND, "behind.py")
    wait_until(lambda: site.http.get("/api/v2/dags/behind").is_success)
    page.goto("/dags/behind/trigger")
    page.get_by_label("Unpausing also starts 14 scheduled runs").uncheck()
    page.get_by_label("flag").uncheck()
    page.locator("[name='param.at']").fill("soon")
    assert save(page, "Start the run") == 400
    assert page.locator("input:checked").count() == 0

    page.locator("[name='param.at']").fill("15 min")
    page.get_by_role("button", name="Start the run").dblclick()
    expect(page.locator("#run-state")).to_have_text("queued")
    page.get_by_role("switch").click()
    expect(
        page.get_by_text("starts 14 scheduled runs (from 2020-01-01T00:00:00+00:00) and 1 queued run")
    ).to_be_visible()
    assert (len(site.runs("behind")), site.http.get("/api/v2/dags/behind").json()["is_paused"]) == (1, True)
    (site.home / "dags/behind.py").unlink()


def test_the_focus_stays_with_its_dag_when_another_enters_the_list(page, site):
    site.add_dag("for name in 'ab':\n    with DAG(f'moving_{name}'):\n        noting('only')", "moving.py")
    wait_until(lambda: site.http.patch("/api/v2/dags/moving_a", json={"is_paused": True}).is_success)
    page.goto("/?q=moving&show=active")
    page.get_by_role("switch").focus()
    site.http.patch("/api/v2/dags/moving_a", json={"is_paused": False})
    expect(page.locator("a.name")).to_have_text(["moving_a", "moving_b"])

    page.keyboard.press("Space")

    expect(page.locator("a.name")).to_have_text(["moving_a"])
    (site.home / "dags/moving.py").unlink()
