"""Airflow's custom roles, and its users, each with the roles that give nothing which Airflow did not."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnout import settings
from turnout.core.access.permissions import SOURCE, TAG, Grant, Permission
from turnout.core.errors import listing
from turnout.operations.actor import UserRole
from turnout.operations.admin import airflow_passwords
from turnout.operations.admin.users import hashed, random_password
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.report import Report
from turnout.store import stamps
from turnout.store.access.roles import RoleRecord
from turnout.store.users import UserRecord

_NO_PASSWORD = "Airflow has none for these users, who may log in another way. See: turnout users reset-password"
_BY_PROVIDER = "they have no password, and single sign-on adds each at the first login"
_NO_ROLE = "any role that shows a DAG would let them see more than Airflow does. See: turnout users create"
_ONLY_ON_DAGS = "a role of your own has permissions only on DAGs and runs. The roles Op and Admin have the others"
_WOULD_GIVE_MORE = "here the role would also give them what is named. See: turnout users add-role"

# Airflow grants these apart, and here they come with a permission on the DAG.
_WITH_READING = tuple(Grant("can_read", each) for each in ("Task Instances", "Task Logs", "XComs", "DAG Code"))
_WITH_EDITING = (Grant("can_edit", "Task Instances"),)


def read(airflow: Installation, report: Report) -> Iterator[tuple[UserRecord, str]]:
    """With each user comes a stamp of what Airflow has."""
    if _has_simple_auth(airflow):
        yield from _from_settings(airflow, report)
    elif airflow.has("ab_user"):
        yield from _from_database(airflow, report)


def read_roles(airflow: Installation, report: Report) -> Iterator[RoleRecord]:
    """The custom ones, with their permissions on DAGs and on runs."""
    granted = {} if _has_simple_auth(airflow) or not airflow.has("ab_role") else _granted(airflow)
    for name, grants in sorted(granted.items()):
        if not _is_custom(name, granted):
            continue
        # Here, the rest of what a User may do comes with the permissions on a DAG.
        rest = grants - granted.get(UserRole.USER, set()) - _on_dags(grants)
        if resources := sorted({each.resource for each in rest if each.action != "menu_access"}):
            report.leave("permissions of custom roles", _ONLY_ON_DAGS, f"{name} ({listing(resources)})")
        yield RoleRecord(name, tuple(sorted(_on_dags(grants))))


def _has_simple_auth(airflow: Installation) -> bool:
    return airflow.setting("core", "auth_manager").endswith(".SimpleAuthManager")


def _granted(airflow: Installation) -> dict[str, set[Grant]]:
    granted: dict[str, set[Grant]] = {name: set() for name in airflow.column("SELECT name FROM ab_role")}
    query = """
        SELECT r.name, a.name, m.name FROM ab_role r JOIN ab_permission_view_role g ON g.role_id = r.id
        JOIN ab_permission_view p ON p.id = g.permission_view_id JOIN ab_permission a ON a.id = p.permission_id
        JOIN ab_view_menu m ON m.id = p.view_menu_id
    """
    for name, action, resource in airflow.stream(tuple[str, str, str], query):
        granted.setdefault(name, set()).add(Grant(action, resource))
    return granted


def _is_custom(name: str, granted: Mapping[str, set[Grant]]) -> bool:
    """Every Airflow has the role Public, which is empty unless someone has changed it."""
    return name not in tuple(UserRole) and (name != "Public" or bool(granted.get(name)))


def _on_dags(grants: set[Grant]) -> set[Grant]:
    return {each for each in grants if each.permission and each.target[0] not in (TAG, SOURCE)}


def _not_held(of_role: set[Grant], held: set[Grant]) -> list[str]:
    """What the role would give here, and the user does not have in Airflow."""
    permissions = {each.permission for each in _on_dags(of_role)}
    comes_along = _WITH_READING * bool(permissions & {Permission.READ, Permission.EDIT})
    comes_along += _WITH_EDITING * (Permission.EDIT in permissions)
    return [str(each) for each in comes_along if each not in held]


def _from_database(airflow: Installation, report: Report) -> Iterator[tuple[UserRecord, str]]:
    granted, roles_of = defaultdict[str, set[Grant]](set, _granted(airflow)), defaultdict[int, set[str]](set)
    query = "SELECT u.user_id, r.name FROM ab_user_role u JOIN ab_role r ON r.id = u.role_id"
    for user_id, name in airflow.stream(tuple[int, str], query):
        roles_of[user_id].add(name)

    query = "SELECT id, username, password, active FROM ab_user"
    for user_id, username, password_hash, is_active in airflow.rows(tuple[int, str, str | None, bool | None], query):
        if not is_active:
            report.leave("users", "they are not active", username)
            continue
        # A local user of that name would keep the person from logging in.
        if settings.text("turnout", "oidc_issuer") and _lacks_password(password_hash):
            report.leave("users", _BY_PROVIDER, username)
            continue
        names = roles_of[user_id]
        held = set().union(*(granted[name] for name in names))
        built_in = [role for role in UserRole if role in names or (granted[role] and granted[role] <= held)][-1:]
        custom = []
        for name in sorted(each for each in names if _is_custom(each, granted)):
            if more := _not_held(granted[name], held):
                report.leave("memberships of roles", _WOULD_GIVE_MORE, f"{username} in {name} ({listing(more)})")
            else:
                custom.append(name)
        if not (built_in or any(_on_dags(granted[name]) for name in custom)):
            report.leave("users", _NO_ROLE, username)
            continue
        stamp = stamps.of([*built_in, *custom, password_hash])
        if not (password_hash and airflow_passwords.is_hash(password_hash)):
            report.leave("passwords", _NO_PASSWORD, username)
            password_hash = hashed(random_password())
        yield UserRecord(username, tuple(sorted([*built_in, *custom])), password_hash), stamp


def _lacks_password(stored: str | None) -> bool:
    return not (stored and airflow_passwords.is_hash(stored)) or airflow_passwords.matches(stored, "")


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
