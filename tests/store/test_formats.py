"""What each release has stored still opens. `formats` has a dump of one home for each, which is never edited."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from deployment import Deployment
from sqlalchemy import select

from turnout.core import reasons
from turnout.operations.admin import users
from turnout.store import runs, tables
from turnout.store.db.database import Database

DUMPS = sorted(Path(__file__).parent.glob("formats/*.sql"))
FERNET_KEY = "b25seS1mb3ItdGhlLXRlc3RzLW9mLXRoaXMtZm9ybWE="


def test_the_current_format_has_a_dump():
    assert DUMPS[-1].stem == tables.REVISION


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_stored_home_opens_whole_and_goes_on(tmp_path, dump):
    with closing(Deployment(tmp_path)) as turnout:
        turnout.set("core", "fernet_key", FERNET_KEY)
        turnout.home.mkdir()
        with closing(sqlite3.connect(turnout.home / "turnout.db")) as raw:
            raw.executescript(dump.read_text())
            names = [
                name for (name,) in raw.execute("SELECT name FROM sqlite_master") if name in tables.metadata.tables
            ]
            counts = {name: raw.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}

        with Database() as db:
            assert {name: len(db.execute(select(tables.metadata.tables[name])).all()) for name in names} == counts
            assert users.authenticate(db, "ops", "only for a test").roles == ("Op",)
        assert turnout("variables", "get", "region").stdout == "emea\n"
        assert turnout.rows("connections", "get", "db")[0]["password"] == "hunter22"
        assert "ZeroDivisionError" in turnout("why", "kept", "after").stdout

        assert [turnout.tasks(run_id, "waiting")["wait"] for run_id in turnout.runs("waiting")] == ["deferred"] * 2
        turnout.scheduler()
        turnout.succeeded(2, "waiting")
        assert turnout.sql("SELECT value FROM turnout_xcoms WHERE task_id = 'total'") == [("3",)] * 2
        if dump.stem >= "0004":
            # Only its snapshot has the helper module and the template that its last task needs.
            assert turnout.ended("r", "pinned") == "success"
            assert turnout.sql("SELECT value FROM turnout_xcoms WHERE task_id = 'late'") == [('"helper template"',)]
        if dump.stem >= "0005":
            assert "Airflow recorded it so" in turnout("why", "imported", "load").stdout
        if dump.stem >= "0006":
            why = turnout("why", "late", "load").stdout
            assert "table orders" in why and "sla" in why
        if dump.stem >= "0007":
            assert "try 2 of 2 of the group job" in turnout("why", "grouped", "job.work").stdout
            assert "at_least(1)" in turnout("why", "grouped", "join").stdout
        if dump.stem >= "0008":
            assert {"username": "ann", "roles": ["Viewer", "sales"]} in turnout.rows("users", "list")
            assert "Tag:sales" in turnout("roles", "list", "-p").stdout
        if dump.stem >= "0009":
            assert "answered 'Reject', with note=" in turnout("why", "asking", "rejected").stdout
            turnout("tasks", "answer", "asking", "open", "r", "Approve")
            assert turnout.ended("r", "asking") == "success"
        if dump.stem >= "0010":
            assert [(each["username"], each["name"]) for each in turnout.rows("tokens", "list")] == [("bo", "deploy")]
            assert "single sign-on" in turnout("users", "set-role", "-u", "bo", "-r", "Op").stderr


def test_what_an_earlier_release_skipped_by_marking_a_run_is_known_as_cut_off(tmp_path):
    (tmp_path / "home").mkdir()
    marked = '{"kind":"Marked","user":"ops"}'
    with closing(sqlite3.connect(tmp_path / "home/turnout.db")) as raw, raw:
        raw.executescript(DUMPS[1].read_text())
        skip = "UPDATE turnout_tasks SET state = 'skipped', reason = ?, ended_at = ? WHERE run = 1 AND task_id = ?"
        raw.executemany(skip, [(marked, 7, "after"), (marked, 6, "other")])
        columns = "run, try_number, state, reason, at"
        raw.execute(f"INSERT INTO turnout_changes ({columns}) VALUES (1, 0, 'failed', ?, 7)", [marked])

    with Database() as db:
        found = [each.reason for each in runs.instances(db, 1, ["after", "other"])]
    assert found == [reasons.RunMarkedFailed("ops"), reasons.Marked("ops")]
