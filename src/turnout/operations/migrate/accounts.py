"""Airflow's users, each with the highest of our roles that gives nothing which Airflow did not."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from turnout.operations.actor import UserRole
from turnout.operations.admin import airflow_passwords
from turnout.operations.admin.users import hashed, random_password
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Report
from turnout.store import stamps
from turnout.store.users import UserRecord

_NO_PASSWORD = "Airflow has none for these users, who may log in another way. See: turnout users reset-password"
_NO_ROLE = "even the role Viewer would let them see more than Airflow does. See: turnout users create"


def read(airflow: Installation, report: Report) -> Iterator[tuple[UserRecord, str]]:
    """With each user comes a stamp of what Airflow has."""
    if airflow.setting("core", "auth_manager").endswith(".SimpleAuthManager"):
        yield from _from_settings(airflow, report)
    elif airflow.has("ab_user"):
        yield from _from_database(airflow, report)


def _from_database(airflow: Installation, report: Report) -> Iterator[tuple[UserRecord, str]]:
    granted, roles_of = defaultdict[str, set[int]](set), defaultdict[int, set[str]](set)
    query = "SELECT r.name, p.permission_view_id FROM ab_role r JOIN ab_permission_view_role p ON p.role_id = r.id"
    for name, permission in airflow.stream(tuple[str, int], query):
        granted[name].add(permission)
    query = "SELECT u.user_id, r.name FROM ab_user_role u JOIN ab_role r ON r.id = u.role_id"
    for user_id, name in airflow.stream(tuple[int, str], query):
        roles_of[user_id].add(name)

    query = "SELECT id, username, password, active FROM ab_user"
    for user_id, username, password_hash, is_active in airflow.rows(tuple[int, str, str | None, bool | None], query):
        names = roles_of[user_id]
        held = set().union(*(granted[name] for name in names))
        covered = [role for role in UserRole if role in names or (granted[role] and granted[role] <= held)]
        if not (is_active and covered):
            report.leave("users", _NO_ROLE if is_active else "they are not active", username)
            continue
        if held - granted[role := covered[-1]] and names.difference(UserRole):
            why = "Turnout has only Viewer, User, Op and Admin, so these users have fewer rights than they had"
            report.leave("custom roles", why, f"{username} (now {role})")
        stamp = stamps.of([role, password_hash])
        if not (password_hash and airflow_passwords.is_hash(password_hash)):
            report.leave("passwords", _NO_PASSWORD, username)
            password_hash = hashed(random_password())
        yield UserRecord(username, (role,), password_hash), stamp


def _from_settings(airflow: Installation, report: Report) -> Iterator[tuple[UserRecord, str]]:
    named = airflow.setting("core", "simple_auth_manager_passwords_file")
    file = Path(named) if named else airflow.home / "simple_auth_manager_passwords.json.generated"
    try:
        passwords, changed_at = json.loads(file.read_text("utf-8-sig") or "{}"), file.stat().st_mtime
    except (OSError, ValueError):
        passwords, changed_at = {}, 0
    roles = {role.lower(): role for role in UserRole}
    for user in filter(str.strip, airflow.setting("core", "simple_auth_manager_users").split(",")):
        username, given, *_ = (*map(str.strip, user.split(":")), "")
        if not (role := roles.get(given.lower())):
            report.leave("users", _NO_ROLE, username)
            continue
        if not (password := passwords.get(username)):
            report.leave("passwords", _NO_PASSWORD, username)
        # The password itself must not go into a stamp, which is quick to compute.
        yield UserRecord(username, (role,), hashed(password or random_password())), stamps.of([role, changed_at])
