"""Making a team's own roles, and granting them permissions."""

from collections.abc import Collection, Iterable

from turnout.core import errors
from turnout.core.access.permissions import DAG, DAG_RUN, Grant
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.operations.actor import Actor, UserRole
from turnout.operations.admin import names
from turnout.store import dags, users, versions
from turnout.store.access import roles
from turnout.store.access.roles import RoleRecord
from turnout.store.db.database import Database

_BUILT_IN = {role.lower(): role.value for role in UserRole}


def all_names(db: Database) -> list[str]:
    return [*_BUILT_IN.values(), *(each.name for each in roles.find(db))]


def existing(db: Database, wanted: Iterable[str]) -> tuple[str, ...]:
    """Returns the names in order, or raises. That of a built-in role may be given in any case."""
    known = all_names(db)
    found = sorted({name if name in known else _BUILT_IN.get(name.lower(), name) for name in wanted})
    for name in found:
        if name not in known:
            hint = did_you_mean(name, known) or " See: turnout roles list"
            raise errors.NotFound(f"There is no role {name!r}.{hint}")
    return tuple(found)


def create(actor: Actor, db: Database, wanted: Iterable[str]) -> list[str]:
    """Returns those that are new. As in Airflow, one that exists is left alone, so that a script can run again."""
    with db.transaction():
        new = sorted(set(wanted) - set(all_names(db)))
        for name in new:
            names.check(name, "role")
            if name.lower() in _BUILT_IN:
                raise errors.AlreadyExists(f"{name!r} would be taken for the built-in role {_BUILT_IN[name.lower()]}.")
            roles.put(db, RoleRecord(name))
            actor.audit(db, f"added the role {name}")
    return new


def delete(actor: Actor, db: Database, wanted: Iterable[str]) -> None:
    with db.transaction():
        for role in _own(db, wanted):
            if holders := [user.username for user in users.everyone(db) if role.name in user.roles]:
                raise UserError(f"The role {role.name} is held by {listing(holders)}. See: turnout users remove-role")
            roles.delete(db, role.name)
            actor.audit(db, f"deleted the role {role.name}", details="\n".join(map(str, role.grants)))


def grant(actor: Actor, db: Database, wanted: Iterable[str], grants: Collection[Grant]) -> None:
    for each in grants:
        names.check_texts(each, "The permission")
        each.check()
    with db.transaction():
        for role in _own(db, wanted):
            _change(actor, db, role, {*role.grants, *grants})


def overridden(db: Database, grants: Collection[Grant]) -> list[str]:
    """The DAGs among these whose access_control takes the place of a grant by their id."""
    named = sorted({name for kind, name in (each.target for each in grants) if kind in (DAG, DAG_RUN)})
    found = filter(None, (dags.get(db, dag_id) for dag_id in named))
    return [dag.dag_id for dag in found if versions.load(db, dag.version_id).graph.access_control is not None]


def revoke(actor: Actor, db: Database, wanted: Iterable[str], grants: Collection[Grant]) -> None:
    with db.transaction():
        for role in _own(db, wanted):
            if lacking := [str(each) for each in grants if each not in role.grants]:
                raise errors.NotFound(f"The role {role.name} does not have {listing(lacking)}. Nothing was changed.")
            _change(actor, db, role, set(role.grants) - set(grants))


def _change(actor: Actor, db: Database, role: RoleRecord, grants: set[Grant]) -> None:
    if changed := sorted(grants ^ set(role.grants)):
        roles.put(db, role._replace(grants=tuple(sorted(grants))))
        details = "\n".join(f"{'granted' if each in grants else 'revoked'} {each}" for each in changed)
        actor.audit(db, f"changed the role {role.name}", details=details)


def _own(db: Database, wanted: Iterable[str]) -> list[RoleRecord]:
    found = existing(db, wanted)
    if built_in := UserRole.highest_of(found):
        raise UserError(f"The role {built_in} is built in, and cannot be changed. See: turnout roles create")
    return roles.find(db, found)
