"""The pages as the server sends them."""

import json
import re
from datetime import datetime
from html import unescape
from zoneinfo import ZoneInfo

from harness import wait_until
from page_text import visible
from served import MARKUP, SECRET, Site
from servers import PostgresDatabase


def crawl(client, start, *, within):
    """Follows links from page to page, to one page of each kind, and gives their texts."""
    pages, kinds, waiting = {}, set(), [start]
    for address in waiting:
        reply = client.get(address, follow_redirects=True)
        assert reply.status_code == 200, (address, reply.text)
        pages[address] = reply.text
        for link in re.findall(r'<a [^>]*href="([^"#]+)', reply.text):
            url = reply.url.join(unescape(link))
            kind = url.path, tuple(sorted(url.params)), url.params.get("tab"), url.params.get("action")
            if re.match(within, url.raw_path.decode()) and len(url.params) < 3 and kind not in kinds:
                kinds.add(kind)
                waiting.append(url.raw_path.decode())
    return pages


def conf_of(site, reply, dag_id="form"):
    assert reply.status_code == 303, visible(reply.text)
    run_id = visible(site.http.get(reply.headers["location"]).text).partition(" ·")[0]
    [(conf,)] = site.sql("SELECT conf FROM turnout_runs WHERE dag_id = :d AND run_id = :r", d=dag_id, r=run_id)
    return run_id, json.loads(conf)


def test_users_text_stays_text_on_every_page(site):
    site.finished("markup", f"../{MARKUP}?#%2F", conf={"x": MARKUP, "password": SECRET}, note=MARKUP)
    site.http.post("/api/v2/variables", json={"key": MARKUP, "value": MARKUP, "description": MARKUP})
    pages = crawl(site.http, "/", within=r"/(dags/markup|variables|activity|(dags|runs|tasks|tasks/revise)?(\?|$))")
    site.http.post("/variables", data={"edit": MARKUP, "delete": ""})
    html = [text for address, text in pages.items() if "/log?" not in address]
    assert sum(MARKUP in unescape(text) for text in html) > 20
    assert [text for text in html if "<img src=x" in text or SECRET in text] == []
    tabs = {re.search(r"tab=(\w+)", address)[1] for address in pages if "tab=" in address}
    assert tabs == {"log", "xcoms", "fields", "history"}


def test_a_run_whose_id_is_two_dots_has_a_page(site):
    site.finished("hidden", "..")
    [link, *_] = re.findall(r'href="(/dags/hidden/runs/%25[^"]*)"', site.http.get("/dags/hidden/runs").text)
    assert "The run" in site.http.get(link).text


def test_the_list_searches_filters_and_shows_what_is_wrong(site):
    def listed(**query):
        return re.findall(r'class="name"[^>]*>(\w+)<', site.http.get("/dags", params=query).text)

    assert (listed(q="SAL"), listed(q="data sales"), listed(tag="daily")) == (["etl", "fork"], ["etl"], ["etl"])
    assert listed(show="paused") == ["idle"]
    assert "1 file cannot be imported" in site.http.get("/dags").text
    assert "2100-01-01 00:00" in site.http.get("/dags?q=daily").text
    wait_until(lambda: "1 error" in site.http.get("/dags?q=fork").text)


def test_the_grid_shows_the_arm_taken_and_a_success_that_hides_a_failure(site):
    forked, flawed = site.finished("fork"), site.finished("hidden")
    assert re.search(
        rf'{forked}\?task=choose" title="[^"]*left[^"]*"><b class="arm">A', site.http.get("/dags/fork").text
    )
    assert f"{flawed}: success, with failed tasks" in site.http.get("/dags/hidden").text


def test_groups_fold_and_a_search_opens_them(site):
    path = f"/dags/etl/runs/{site.finished('etl')}"

    def boxes(**query):
        return re.findall(r"<title>([\w.]+: [^<]*)", site.http.get(path, params=query, follow_redirects=True).text)

    assert boxes(toggle="report") == ["numbers: success", "double: 3 success", "report: 2 success"]
    assert "report.flaky: success" in boxes(toggle="report", find="FLAK")


def test_a_task_shows_its_tries_xcoms_and_rendered_fields(site):
    run_id = site.finished("etl")

    def page(task_id, **query):
        return visible(site.http.get(f"/dags/etl/runs/{run_id}/tasks/{task_id}", params=query).text)

    assert ("not yet" in page("report.flaky", attempt=1), "not yet" in page("report.flaky")) == (True, False)
    assert "1 line found" in page("numbers", q="COUNTING")
    assert '"password": "***"' in page("numbers", tab="xcoms")
    assert f"bash_command echo {run_id}" in page("report.say", tab="fields")
    download = site.http.get(f"/dags/etl/runs/{run_id}/tasks/numbers/log")
    assert download.text == site("tasks", "logs", "etl", "numbers", run_id).stdout
    assert "ran, then up for retry" in site.http.get(f"/dags/etl/runs/{run_id}/timeline").text


def test_a_finding_opens_its_scenario(site):
    [link] = re.findall(r'href="([^"]+)">See it happen', site.http.get("/dags/hidden/checks").text)
    page = site.http.get(unescape(link)).text
    assert "success, with failed tasks" in visible(page)
    assert re.search(r"turnout simulate \S+ --dag hidden --fail broken", page)


def test_the_form_gives_a_typed_conf_and_keeps_secrets(site):
    def trigger(**form):
        return site.http.post("/dags/form/trigger", data=form)

    assert SECRET not in site.http.get("/dags/form/trigger").text
    assert "must be a number" in trigger(**{"param.count": "many"}).text
    assert "count must be at least 1" in trigger(**{"param.count": "0"}).text
    given = {"param.count": "2", "param.tables": '["b"]', "param.api_token": "***", "conf": '{"password": "my-own"}'}
    first, conf = conf_of(site, trigger(**given))
    assert conf == {"count": 2, "dry": False, "max_tokens": 512, "tables": ["b"], "label": None, "password": "my-own"}
    assert "my-own" not in site.http.get("/dags/form/trigger", params={"again": first}).text
    assert conf_of(site, trigger(again=first, conf='{"password": "***"}'))[1] == conf
    assert "only hides a secret" in trigger(again=first, conf='{"moved": {"password": "***"}}').text
    assert re.search(
        r'type="number" name="param.max_tokens"[^>]* value="512"', site.http.get("/dags/form/trigger").text
    )
    typed = conf_of(site, trigger(**{"param.count": "2", "conf": '{"count": 9, "max_tokens": 1}'}))[1]
    assert (typed["count"], typed["max_tokens"]) == (2, 1)
    site.ended(first, "form")
    fields = site.http.get(f"/dags/form/runs/{first}/tasks/show?tab=fields").text
    assert "bash_command echo *** *** ***" in visible(fields)


def test_marking_is_previewed_and_recorded(site):
    run_id = site.finished("hidden")
    path = f"/dags/hidden/runs/{run_id}/revise?task=broken&action=success"
    assert "broken failed → success after upstream failed → is decided anew" in visible(site.http.get(path).text)
    assert site.tasks(run_id, "hidden")["broken"] == "failed"
    site.client("User").post(path)
    assert "broken success User marked it so" in visible(site.http.get(f"/dags/hidden/runs/{run_id}/details").text)
    assert f"User marked broken as success hidden {run_id}" in visible(site.http.get("/activity").text)


def test_a_connection_is_edited_without_its_password_being_shown_or_lost(site):
    form = {"connection_id": "mail", "conn_type": "smtp", "password": SECRET}
    assert "port" in visible(site.http.post("/connections", data=form | {"port": "70000"}).text)
    assert site.http.post("/connections", data=form).status_code == 303
    assert SECRET not in site.http.get("/connections?edit=mail").text
    site.http.post("/connections", data=form | {"edit": "mail", "password": "***", "port": "25"})
    [stored] = site.rows("connections", "get", "mail")
    assert (stored["password"], stored["port"]) == (SECRET, "25")


def test_a_pool_is_added_changed_and_deleted(site):
    site.http.post("/pools", data={"name": "disk", "slots": "2"})
    site.http.post("/pools", data={"edit": "disk", "name": "disk", "slots": "-1", "include_deferred": "on"})
    assert "disk no limit" in visible(site.client("Viewer").get("/pools").text)
    site.http.post("/pools", data={"edit": "disk", "delete": ""})
    assert "disk" not in site.http.get("/pools").text


def test_a_run_keeps_its_code_and_its_pages_wherever_its_file_is(site):
    path = site.write("with DAG('elsewhere'):\n    noting('first_name')", "elsewhere.py")
    site("run", path, "-r", "old")
    site.write("with DAG('elsewhere'):\n    noting('second_name')", "elsewhere.py")
    site("run", path, "-r", "new")
    assert "first_name" in site.http.get("/dags/elsewhere/runs/old/code").text
    assert "second_name" in site.http.get("/dags/elsewhere/code").text
    assert "not in the DAGs folder DAG State Latest run elsewhere" in visible(site.http.get("/dags?q=elsewhere").text)


def test_the_graph_shows_a_task_that_no_run_has_had_yet(site):
    def edit(source):
        path = site.add_dag(f"with DAG('edited'):\n    {source}", "edited.py")
        site("dags", "reserialize")
        return path

    edit("noting('old')")
    run_id = site.finished("edited")
    path = edit("noting('old') >> noting('new')")
    try:
        [link] = re.findall(r'href="([^"]*graph\?task=new)"', site.http.get("/dags/edited").text)
        assert f'runs/{run_id}">its latest run' in site.http.get(link, follow_redirects=True).text
    finally:
        path.unlink()
        site("dags", "delete", "edited", "-y")


def test_pages_and_routes_work_on_postgres(tmp_path, postgres, postgres_server):
    site = Site(tmp_path)
    site.use_postgres(postgres)
    site.set("core", "default_timezone", "Asia/Kolkata")
    try:
        run_id = site.serve().finished("etl")
        pages = crawl(
            site.http, "/", within=r"/(dags/etl(?!.*(fields|what-if|checks))|pools|activity|(dags|runs|tasks)?(\?|$))"
        )
        assert any("Counting" in text for text in pages.values())
        numbers = f"/dags/etl/runs/{run_id}/tasks/numbers"
        logged = datetime.fromisoformat(site.http.get(f"{numbers}/log").text[1:20] + "Z")
        local = logged.astimezone(ZoneInfo("Asia/Kolkata"))
        assert f"{local:%H:%M:%S} Starting" in visible(site.http.get(numbers).text)
        tasks = f"/api/v2/dags/etl/dagRuns/{run_id}/taskInstances"
        assert (
            site.http.get(tasks, params={"pool": "default_pool", "order_by": "-duration"}).json()["total_entries"] == 6
        )
        assert site.http.patch(f"{tasks}/numbers", json={"note": "n"}).json()["task_instances"][0]["note"] == "n"
        assert "turnout_scheduler_up 1" in site.http.get("/metrics").text
        listed = site.http.get(f"{tasks}/~/xcomEntries", params={"xcom_key_pattern": "LOG|\\", "order_by": "timestamp"})
        assert [each["key"] for each in listed.json()["xcom_entries"]] == ["login"]

        log = f"dag_id=etl/run_id={run_id}/task_id=numbers/try=1.log"
        postgres.query(
            "INSERT INTO turnout_log_parts (run, name, segment, position, size, remote) "
            f"SELECT id, '{log}', 's', 0, 10, 'gone.log' FROM turnout_runs"
        )
        # Watching a log takes no connection beyond those that the server has.
        control, name = PostgresDatabase(postgres_server, "postgres"), postgres.uri.rpartition("/")[2]
        control.query(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        page = site.http.get(numbers).text
        with site.http.stream("GET", "/events", params={"dag": "etl", "run": run_id, "log_of": "numbers"}) as stream:
            assert next(stream.iter_lines()).startswith("data:")
        control.query(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert ("numbers succeeded" in page, "is gone.log in the remote folder" in page) == (True, True)
        assert site.http.get(f"{tasks}/numbers/logs/1").status_code == 400
        postgres.query(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert site.http.get("/api/v2/pools").status_code == 200
    finally:
        site.close()
