"""The pages in Chromium, as people use them."""

import re

import pytest
from harness import PATIENCE_SECONDS, wait_until
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visitor(browser, site):
    """It fails the test on any error of a script, any breach of the policy, and any request to another host."""
    context = browser.new_context(base_url=site.address)
    page, problems = context.new_page(), []
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(site.address) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def page(visitor, site):
    visitor.context.add_cookies([{"name": "turnout_login", "value": site.token("admin"), "url": site.address}])
    return visitor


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
    page.goto("/")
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
