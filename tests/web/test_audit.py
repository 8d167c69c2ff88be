"""The audit log has a line for each change that is made through the web server or a command."""

import getpass
import re

import pytest
from harness import wait_until
from page_text import visible
from served import SECRET


def last_id(site):
    return site.sql("SELECT coalesce(max(id), 0) FROM turnout_actions")[0][0]


def logged_after(site, number):
    rows = site.sql(f'SELECT "user", what, dag_id, run_id FROM turnout_actions WHERE id > {number} ORDER BY id')
    return [tuple(row) for row in rows]


def send(site, method, path, **body):
    reply = site.http.request(method, f"/api/v2{path}", json=body or None)
    assert reply.is_success, reply.text
    return reply


def test_changes_to_a_run(site):
    start, run_id = last_id(site), site.begin("idle")
    run = f"/dags/idle/dagRuns/{run_id}"
    send(site, "PATCH", f"{run}/taskInstances/first", new_state="failed", note="why")
    send(site, "POST", "/dags/idle/clearTaskInstances", dag_run_id=run_id, dry_run=False, note="again")
    send(site, "PATCH", run, state="failed", note="given up")
    send(site, "DELETE", run)
    lines = ["triggered a run", "marked first as failed", "changed the note of a task", "cleared first"]
    lines += ["marked the run as failed", "changed the run's note", "deleted the run"]
    assert logged_after(site, start) == [("admin", what, "idle", run_id) for what in lines]


@pytest.mark.parametrize(
    ("path", "noun", "added", "changed"),
    [
        ("/variables", "Variable", {"key": "audited", "value": "1"}, {"key": "audited", "value": "2"}),
        ("/connections", "connection", *({"connection_id": "audited", "conn_type": kind} for kind in ("http", "ftp"))),
        ("/pools", "pool", {"name": "audited", "slots": 1}, {"slots": 2}),
    ],
)
def test_changes_to_variables_connections_and_pools(site, path, noun, added, changed):
    start = last_id(site)
    send(site, "POST", path, **added)
    assert site.http.post(f"/api/v2{path}", json=added).status_code == 409
    send(site, "PATCH", f"{path}/audited", **changed)
    send(site, "DELETE", f"{path}/audited")
    assert site.http.delete(f"/api/v2{path}/audited").status_code == 404
    expected = [("admin", f"{verb} the {noun} audited", None, None) for verb in ("added", "changed", "deleted")]
    assert logged_after(site, start) == expected


def test_a_pause_that_changes_nothing_has_no_line(site):
    start = last_id(site)
    for paused in (True, True, False, False):
        send(site, "PATCH", "/dags/fork", is_paused=paused)
    assert logged_after(site, start) == [("admin", f"{verb} the DAG", "fork", None) for verb in ("paused", "unpaused")]


def test_a_command_has_the_name_of_its_account(site):
    start, run_id = last_id(site), site.new_id()
    site("dags", "trigger", "idle", "--run-id", run_id)
    site("dags", "mark", "idle", run_id, "failed", "-y")
    assert logged_after(site, start) == [
        (getpass.getuser(), what, "idle", run_id) for what in ("triggered a run", "marked the run as failed")
    ]
    send(site, "DELETE", f"/dags/idle/dagRuns/{run_id}")


def test_activity_finds_each_of_many_tasks(site):
    path = site.add_dag(
        "with DAG('fourteen', is_paused_upon_creation=True):\n    [noting(f'part_{n}') for n in range(14)]",
        "fourteen.py",
    )
    wait_until(lambda: site.http.get("/api/v2/dags/fourteen").is_success)
    run_id = site.begin("fourteen")
    site("tasks", "clear", "fourteen", "-y")
    site("dags", "mark", "fourteen", run_id, "success", "-y")
    path.unlink()
    wait_until(lambda: not site.sql("SELECT 1 FROM turnout_dags WHERE is_active AND dag_id = 'fourteen'"))

    def found(**query):
        return re.findall(r"(cleared|marked|triggered) \w", visible(site.http.get("/activity", params=query).text))

    assert found(q="PART_9") == ["marked", "cleared"]
    assert (found(q="part_9", event="clear"), found(dag="fourteen", who="admin")) == (["cleared"], ["triggered"])
    assert found(q="part_9", until="2020-01-01") == found(q="part%9") == []
    assert "command line" in site.http.get("/activity?q=part_9").text


def test_activity_gives_old_and_new_values_but_no_secret(site):
    for host in ("old-host", "new-host"):
        site("variables", "set", "compared", f'{{"host": "{host}", "password": "{SECRET}{host}"}}')
    send(site, "POST", "/connections", connection_id="compared", conn_type="http", port=1, password=SECRET)
    send(site, "PATCH", "/connections/compared", connection_id="compared", conn_type="http", port=2, password="other")
    send(site, "DELETE", "/variables/compared"), send(site, "DELETE", "/connections/compared")

    shown = visible(site.http.get("/activity?q=compared").text)
    assert '{"host": "old-host", "password": "***"} → {"host": "new-host", "password": "***"}' in shown
    assert ("port: 1 → 2" in shown, "password: a secret was changed" in shown, SECRET in shown) == (True, True, False)
    assert "old-host" not in str(site.sql("SELECT * FROM turnout_actions"))
