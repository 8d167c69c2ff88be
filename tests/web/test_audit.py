"""The audit log has a line for each change that is made through the web server or a command."""

import getpass

import pytest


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
