"""A page that updates itself keeps the reader's place, selection and typing, or says that it is not live."""

import re

import pytest
from harness import wait_until
from playwright.sync_api import expect

TALKS = """
with DAG("talks", params={"table": "orders"}):
    @task(retries=1, retry_delay=0)
    def talk(ti, run_id):
        for part in ("a", "b", "c") if ti.try_number == 1 else "z":
            print(*(f"Größe {part}{number} {'x' * 80}" for number in range(900)), sep="\\n")
            gate(f"{part}-{run_id}")
        assert ti.try_number == 2

    talk()
"""


@pytest.fixture(scope="module", autouse=True)
def talks(site):
    file = site.add_dag(TALKS, "talks.py")
    wait_until(lambda: site.http.get("/api/v2/dags/talks").is_success)
    yield
    file.unlink()


def test_a_log_stands_still_while_it_is_read_and_stays_on_its_try(page, site):
    site.reached(f"a-{(run_id := site.begin('talks'))}")
    page.goto(address := f"/dags/talks/runs/{run_id}/tasks/talk")
    expect(log := page.get_by_role("log")).to_contain_text("a899")
    expect(page.locator("time[data-seconds]").first).to_have_text(re.compile(r"^\d+ (s|min)"))
    (line := log.get_by_text("a700 ")).scroll_into_view_if_needed()
    line.select_text()
    place = line.bounding_box()["y"] - log.bounding_box()["y"]

    site.open(f"a-{run_id}")
    site.reached(f"b-{run_id}")
    expect(page.get_by_text("The log stands still")).to_be_visible()
    assert page.evaluate("getSelection().toString()").startswith("Größe a700 ")
    assert line.bounding_box()["y"] - log.bounding_box()["y"] == place
    log.evaluate("log => { getSelection().empty(); log.scrollTo(0, log.scrollHeight); }")
    expect(log).to_contain_text("b899")

    search = page.context.new_page()
    search.goto(f"{address}?q=GRÖßE c89")
    expect(search.get_by_role("log")).to_contain_text("0 lines found")
    site.open(f"b-{run_id}")
    expect(search.get_by_role("log")).to_contain_text("11 lines found")
    search.close()

    site.open(f"c-{run_id}")
    expect(page.get_by_role("link", name="Try 2")).to_be_visible()
    expect(page.get_by_role("navigation", name="Tries").locator("[aria-current]")).to_have_text("Try 1")
    expect(log).to_contain_text("AssertionError")
    site.open(f"z-{run_id}")


def test_what_is_typed_outlasts_a_search_a_pause_and_the_end_of_a_login(page, site):
    site.http.post("/api/v2/variables", json={"key": "typed", "value": "old"}).raise_for_status()
    page.goto("/variables?edit=typed")
    page.get_by_label("Value").fill("new")
    page.get_by_label("Search").fill("nothing like it")
    expect(page.get_by_text("There is none that matches")).to_be_visible()
    cookies = page.context.cookies()
    page.context.clear_cookies()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Your login has ended")).to_be_visible()
    page.context.add_cookies(cookies)
    expect(page.get_by_text("Your login has ended")).to_be_hidden()
    page.get_by_role("button", name="Save").click(delay=700)
    page.wait_for_url("**/variables?saved=typed")
    assert site.http.get("/api/v2/variables/typed").json()["value"] == "new"

    page.goto("/dags/talks/trigger")
    page.get_by_label("table").fill("customers")
    for is_on in ("false", "true"):
        page.get_by_role("switch").click(delay=700)
        expect(page.get_by_role("switch")).to_have_attribute("aria-checked", is_on)
        expect(page.get_by_label("Unpause the DAG")).to_have_count(int(is_on == "false"))
    expect(page.get_by_label("table")).to_have_value("customers")


def test_a_list_stands_still_while_rows_are_selected(page, site):
    site.finished("hidden")
    page.goto("/runs?dag=hidden")
    (ticked := page.locator("[name=pick]").last).check()
    new = page.get_by_role("link", name=site.finished("hidden", "selected_meanwhile"))
    expect(page.get_by_text("Not live while rows are selected")).to_be_visible()
    expect(ticked).to_be_checked()
    expect(new).to_have_count(0)
    ticked.uncheck()
    expect(new).to_be_visible()


def test_a_switch_keeps_the_focus_and_going_back_empties_the_search(page):
    page.goto("/dags")
    (switch := page.get_by_role("switch", name="talks is on")).focus()
    for is_on in ("false", "true"):
        page.keyboard.press("Space", delay=700)
        expect(switch).to_have_attribute("aria-checked", is_on)
        expect(switch).to_be_focused()
    page.get_by_role("link", name="Paused").click()
    page.wait_for_url("**/dags?show=paused")
    page.get_by_role("searchbox").fill("idle")
    page.wait_for_url("**q=idle*")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_a_task_has_a_note_and_a_page_says_when_its_run_is_gone(refused_page, site):
    page, run_id = refused_page, site.finished("hidden")
    page.goto(address := f"{site.address}/dags/hidden/runs/{run_id}/tasks/broken?tab=xcoms")
    page.get_by_text("Add a note").click()
    page.get_by_label("Note").fill("Mine")
    task = f"/api/v2/dags/hidden/dagRuns/{run_id}/taskInstances/broken"
    site.http.patch(task, json={"note": "Theirs"}).raise_for_status()
    expect(page.locator("p.note")).to_have_text("Theirs")
    page.get_by_role("button", name="Save the note").click()
    expect(page.get_by_role("alert")).to_contain_text("someone else has changed it")
    page.get_by_role("button", name="Save the note").click()
    expect(page.locator("p.note")).to_have_text("Mine")
    assert (site.http.get(task).json()["note"], page.url) == ("Mine", address)

    site.http.delete(f"/api/v2/dags/hidden/dagRuns/{run_id}").raise_for_status()
    expect(page.get_by_text("has been deleted")).to_be_visible()
    page.goto("/no/such/page")
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()
    expect(page.get_by_text("Not live", exact=True)).to_be_visible()


def test_without_idiomorph_the_pages_work_and_say_that_they_are_not_live(page):
    def without_it(route):
        script = route.fetch().text()
        route.fulfill(content_type="text/javascript", body=script[script.index("// Pages are rendered") :])

    page.route("**/turnout.js?*", without_it)
    page.goto("/dags")
    expect(page.get_by_text("Not live: this installation")).to_be_visible()
    page.get_by_role("link", name="Paused").click()
    page.wait_for_url("**/dags?show=paused")


def test_an_update_leaves_a_form_the_key_by_which_it_is_sent_once(page, site):
    page.goto("/dags/hidden/trigger")
    key, stamp = page.locator("[name=once]").input_value(), page.locator("body").get_attribute("data-stamp")
    site.finished("hidden")
    expect(page.locator("body")).not_to_have_attribute("data-stamp", stamp)
    assert page.locator("[name=once]").input_value() == key
