"""Making roles, and giving them to users."""

import pytest

from turnout.core.access.permissions import Grant
from turnout.core.errors import UserError
from turnout.operations.access import roles
from turnout.operations.access.resolver import Resolver
from turnout.operations.actor import WEB, Actor
from turnout.operations.admin import users as accounts
from turnout.store import users
from turnout.store.db.database import Database
from turnout.store.users import UserRecord


def test_mistakes_are_refused_and_change_nothing():
    actor, grant = Actor.command_line(), Grant("can_read", "Tag:sales")
    with Database() as db:
        assert (roles.create(actor, db, ["sales"]), roles.create(actor, db, ["sales", "Op"])) == (["sales"], [])
        accounts.create(actor, db, "ann", "a password", "sales", "viewer")
        for change, message in [
            (lambda: roles.create(actor, db, ["new", "op"]), "taken for the built-in role Op"),
            (lambda: roles.delete(actor, db, ["sales"]), "is held by ann"),
            (lambda: roles.grant(actor, db, ["sales", "Viewer"], [grant]), "Viewer is built in"),
            (lambda: roles.grant(actor, db, ["sales"], [Grant("can_read", "Variables")]), "There is no resource"),
            (lambda: roles.revoke(actor, db, ["sales"], [grant]), "does not have can_read on Tag:sales"),
            (lambda: accounts.add_role(actor, db, "ann", "sale"), "Did you mean 'sales'"),
            (lambda: accounts.remove_role(actor, db, "ann", "Op"), "does not have the role Op"),
        ]:
            with pytest.raises(UserError, match=message):
                change()
        assert (roles.all_names(db)[4:], users.get(db, "ann").roles) == (["sales"], ("Viewer", "sales"))

        assert Resolver().actor(db, users.get(db, "ann"), WEB).visible is None
        for role in ("Viewer", "sales"):
            accounts.remove_role(actor, db, "ann", role)
        roles.delete(actor, db, ["sales"])
        assert Resolver().actor(db, users.get(db, "ann"), WEB).visible.dag_ids == set()


@pytest.mark.parametrize("held", [("Viewer",), ("User", "sales")])
def test_a_user_whom_the_built_in_roles_describe_costs_no_query(held):
    assert Resolver().actor(None, UserRecord("ann", held, ""), WEB).visible is None
