"""Works out what a user may do, from the roles and the DAGs as they are now."""

from turnout.core.access import rights
from turnout.core.access.permissions import DAGS, Grant
from turnout.core.access.rights import Labels
from turnout.operations.actor import Actor, Source, UserRole
from turnout.store.access import roles
from turnout.store.db.database import Database
from turnout.store.dependencies import graphs
from turnout.store.users import UserRecord


class Resolver:
    """It keeps the labels of the DAGs' versions, since reading every graph would take longer than a page may."""

    def __init__(self) -> None:
        self._labels: dict[str, Labels] = {}

    def actor(self, db: Database, user: UserRecord, source: Source) -> Actor:
        """For a user with only built-in roles, it reads nothing."""
        actor = Actor(user.username, UserRole.highest_of(user.roles), source, user.roles)
        if actor.may(UserRole.USER) or not (names := set(user.roles).difference(UserRole)):
            return actor
        own = roles.find(db, names)
        grants = [grant for role in own for grant in role.grants]
        grants += [Grant("can_read", DAGS)] * (actor.role is UserRole.VIEWER)
        return actor._replace(own_rights=rights.of_roles({role.name for role in own}, grants, self._dags(db)))

    def _dags(self, db: Database) -> dict[str, tuple[str, Labels]]:
        current, earlier = graphs.digests_of_dags(db), self._labels
        known = {digest: earlier[digest] for _, _, digest in current if digest in earlier}
        new = graphs.by_digest(db, [digest for _, _, digest in current if digest not in known])
        self._labels = known = known | {digest: Labels(it.tags, it.parent, it.access_control) for digest, it in new}
        return {dag_id: (source, known[digest]) for dag_id, source, digest in current if digest in known}
