"""Importing roles and users, from tables with the columns that Flask-AppBuilder has."""

import hashlib
import sqlite3
from types import SimpleNamespace

from turnout.core.access.permissions import Grant
from turnout.operations.migrate import accounts, entries
from turnout.operations.migrate.report import Report
from turnout.store import stamps, users
from turnout.store.users import UserRecord

SEEING = {("can_read", each) for each in ("DAG Runs", "Task Instances", "Task Logs", "XComs", "DAG Code")}
BASE = SEEING | {("can_edit", "Task Instances"), ("can_create", "DAG Runs")}
ROLES = {
    "Viewer": SEEING | {("can_read", "DAGs")},
    "User": BASE | {("can_read", "DAGs"), ("can_edit", "DAGs")},
    "Public": set(),
    "base": BASE,
    "sales": {("can_read", "DAG:etl"), ("can_edit", "DAG:etl"), ("can_read", "Variables")},
}
USERS = {"both": ["base", "sales"], "blind": ["sales"], "viewer": ["Viewer", "sales"], "public": ["Public"]}


def airflow_with_roles():
    db = sqlite3.connect(":memory:")
    grants = set().union(*ROLES.values())
    for table, rows in {
        "ab_role(id, name)": [(name, name) for name in ROLES],
        "ab_permission(id, name)": {(action, action) for action, _ in grants},
        "ab_view_menu(id, name)": {(resource, resource) for _, resource in grants},
        "ab_permission_view(id, permission_id, view_menu_id)": [(str(each), *each) for each in grants],
        "ab_permission_view_role(role_id, permission_view_id)": [
            (name, str(it)) for name in ROLES for it in ROLES[name]
        ],
        "ab_user(id, username, password, active)": [(name, name, "pbkdf2:sha256:1$salt$00", True) for name in USERS],
        "ab_user_role(user_id, role_id)": [(name, role) for name in USERS for role in USERS[name]],
    }.items():
        db.execute(f"CREATE TABLE {table}")
        db.executemany(f"INSERT INTO {table} VALUES (?{', ?' * table.count(',')})", rows)

    def rows(kind, query):
        return db.execute(query).fetchall()

    def column(query):
        return [each for (each,) in db.execute(query)]

    return SimpleNamespace(setting=lambda *_: "", has=lambda _: True, rows=rows, stream=rows, column=column, db=db)


def test_custom_roles_come_with_their_members_unless_that_gives_more():
    airflow, report = airflow_with_roles(), Report()

    assert dict(accounts.read_roles(airflow, report)) == {
        "base": (Grant("can_create", "DAG Runs"),),
        "sales": (Grant("can_edit", "DAG:etl"), Grant("can_read", "DAG:etl")),
    }
    brought = {user.username: user.roles for user, _ in accounts.read(airflow, report)}
    airflow.db.close()

    assert brought == {"both": ("base", "sales"), "viewer": ("Viewer",)}
    left = {each.what: each.names for each in report.left.values()}
    assert left["permissions of custom roles"] == ["sales (Variables)"]
    assert left["memberships of roles"][1] == "viewer in sales (can_edit on Task Instances)"
    assert left["users"] == ["blind", "public"]


def test_those_who_log_in_by_oauth_are_left_to_single_sign_on(monkeypatch):
    airflow = airflow_with_roles()
    of_nothing = f"pbkdf2:sha256:1$salt${hashlib.pbkdf2_hmac('sha256', b'', b'salt', 1).hex()}"
    airflow.db.execute("UPDATE ab_user SET password = ? WHERE username = 'viewer'", [of_nothing])
    assert [user.username for user, _ in accounts.read(airflow, Report())] == ["both", "viewer"]
    monkeypatch.setenv("AIRFLOW__TURNOUT__OIDC_ISSUER", "https://login.invalid")
    assert [user.username for user, _ in accounts.read(airflow, Report())] == ["both"]
    airflow.db.close()


def test_a_user_from_an_earlier_import_does_not_count_as_changed(monkeypatch):
    class Earlier:
        def __repr__(self):
            return "UserRecord(username='ann', role='Op', password_hash='hash')"

    monkeypatch.setattr(users, "get", lambda db, name: UserRecord("ann", ("Op",), "hash"))
    assert entries._USER.stamp_of(None, "ann") == stamps.of(Earlier())
