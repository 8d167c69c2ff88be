"""Who is alive, where several machines share PostgreSQL. All times are by its clock, so the machines' may differ."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Double, bindparam, cast, column, exists, extract, func, select, table

from turnout.core.lease_info import LeaseInfo, SchedulerInfo, WorkerInfo
from turnout.core.records import SCHEDULER, Owner
from turnout.store.db.database import Database, DatabaseUnavailable
from turnout.store.db.upserts import upsert
from turnout.store.tables import leases

NOW = cast(extract("epoch", func.clock_timestamp()), Double)
_REVOKED = 0.0


def _belongs_to(owner: Owner) -> ColumnElement[bool]:
    return leases.c.owner == owner.name if owner.id else leases.c.owner.like(Owner(owner.kind, "%").name)


_sessions = table("pg_stat_activity", column("pid"), column("application_name"))
_IS_CURRENT = leases.c.expires_at > NOW
_IS_CONNECTED = exists().where(_sessions.c.application_name == leases.c.owner)
_EXPIRY = NOW + bindparam("seconds")
_IS_HELD = (leases.c.owner == bindparam("holder")) & (leases.c.expires_at > _REVOKED)
_RENEW = leases.update().where(_IS_HELD).values(expires_at=_EXPIRY).returning(leases.c.owner)
_SET_INFO = leases.update().where(leases.c.owner == bindparam("holder"))
_OF_SCHEDULERS = select(leases.c.owner, leases.c.standing).where(_belongs_to(Owner(SCHEDULER)))
_NOTIFY = select(func.pg_notify(bindparam("channel"), ""))


class Lease(NamedTuple):
    owner: str
    info: LeaseInfo
    is_current: bool
    is_connected: bool

    @property
    def is_alive(self) -> bool:
        """A scheduler's lease ends with its connection. A worker's tasks go on while it reconnects."""
        return self.is_current and (self.is_connected or isinstance(self.info, WorkerInfo))


def take(db: Database, owner: str, info: LeaseInfo, seconds: float) -> None:
    session = {"application_name": owner}
    if isinstance(info, WorkerInfo):
        # A scheduler may not disconnect a frozen worker that has another login, so the server must free its locks.
        session["idle_in_transaction_session_timeout"] = f"{round(seconds * 1000)}ms"
    db.execute(select(*(func.set_config(name, value, False) for name, value in session.items())))
    db.execute(upsert(leases).values(owner=owner, standing=info, expires_at=_EXPIRY), {"seconds": seconds})


def renew(db: Database, owner: str, seconds: float) -> bool:
    """False if it has been revoked. A lease that has only expired can be renewed, since nobody has acted on that."""
    return bool(db.fetch(_RENEW, {"holder": owner, "seconds": seconds}))


def revoke(db: Database, owner: str) -> None:
    """Call it in the transaction that changes a dead owner's run, so that the owner cannot return and overwrite it."""
    db.execute(leases.update().where(leases.c.owner == owner).values(expires_at=_REVOKED))


def remove(db: Database, owner: str) -> LeaseInfo | None:
    return db.execute(leases.delete().where(leases.c.owner == owner).returning(leases.c.standing)).scalar()


def remove_if_expired(db: Database, owner: str) -> None:
    db.execute(leases.delete().where(leases.c.owner == owner, ~_IS_CURRENT))


def inherit(db: Database, dead: str, successor: str) -> None:
    """Moves the slots of a dead scheduler's tasks to its successor. In a transaction, they are never free."""
    if isinstance(left := remove(db, dead), SchedulerInfo) and (own := of_schedulers(db).get(successor)):
        held = Counter(own.share.held) + Counter(left.share.held)
        set_info(db, successor, replace(own, share=replace(own.share, held=dict(held))))


def disconnect(db: Database, owner: str) -> None:
    """Ends the owner's connections, since a frozen process may be holding the write lock. Another login's are left."""
    with suppress(DatabaseUnavailable):
        db.execute(select(func.pg_terminate_backend(_sessions.c.pid)).where(_sessions.c.application_name == owner))


def set_info(db: Database, owner: str, info: LeaseInfo) -> None:
    db.write(_SET_INFO, {"holder": owner, "standing": info})


def find(db: Database, owner: str | None = None) -> list[Lease]:
    """The lease of one owner, those of a kind such as SCHEDULER, or all."""
    query = select(leases.c.owner, leases.c.standing, _IS_CURRENT, _IS_CONNECTED)
    return [Lease(*row) for row in db.execute(query.where(_belongs_to(Owner.parse(owner))) if owner else query)]


def of_schedulers(db: Database) -> dict[str, SchedulerInfo]:
    """Includes dead schedulers, until another has taken over."""
    return dict(db.fetch(_OF_SCHEDULERS, {}))


def workers(among: Iterable[Lease]) -> dict[str, WorkerInfo]:
    return {each.owner: each.info for each in among if each.is_alive and isinstance(each.info, WorkerInfo)}


def notify(db: Database, name: str) -> None:
    """In a transaction, the notification goes out with the commit."""
    db.write(_NOTIFY, {"channel": name})
