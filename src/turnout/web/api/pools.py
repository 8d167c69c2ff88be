"""Pools, with the use of their slots."""

from typing import Annotated

from fastapi import Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from turnout.core import limits
from turnout.core.errors import UserError
from turnout.operations.admin import pools
from turnout.store.db.database import Database
from turnout.web.api.common import Body, Index, Names, Paging, Pattern, Seen, masked_by, router_for, set_etag
from turnout.web.app_state import Db
from turnout.web.auth.access import AsOp

router = router_for("Pools")

ONE = "/pools/{name:path}"


class NewPool(Body):
    name: str
    slots: Index = Field(description="-1 for no limit.")
    description: str | None = None
    include_deferred: bool = False
    team_name: None = None


class PoolChange(Body):
    pool: str | None = None
    slots: Index | None = None
    description: str | None = None
    include_deferred: bool | None = None
    team_name: None = None


class Pool(BaseModel):
    name: str
    slots: int
    description: str | None
    include_deferred: bool
    occupied_slots: int
    running_slots: int
    queued_slots: int = Field(description="Held by tasks that wait for a worker.")
    scheduled_slots: int
    deferred_slots: int
    open_slots: int


class Pools(BaseModel):
    pools: list[Pool]
    total_entries: int


class PoolFilters(Paging):
    pool_name_pattern: Pattern = None
    pool_name_prefix_pattern: Pattern = None


@router.get("/pools")
def list_pools(db: Db, wanted: Annotated[PoolFilters, Query()]) -> Pools:
    usages = pools.usage_by_name(db)
    names = [name for name in usages if wanted.admits(pool_name=name)]
    page = wanted.of(
        names, {"name": str, "pool": str, "id": names.index, "slots": lambda name: usages[name].pool.slots}
    )
    return Pools(pools=[_pool(usages[name]) for name in page], total_entries=len(names))


@router.post("/pools", status_code=201)
def add_pool(actor: AsOp, db: Db, body: NewPool) -> Pool:
    pool = limits.Pool(body.name, body.slots, body.description or "", body.include_deferred)
    pools.put(actor, db, [pool], overwrite=False)
    return shown(db, body.name)


@router.get(ONE)
def get_pool(db: Db, name: str, reply: Response) -> Pool:
    set_etag(reply, pools.stamp(db, name))
    return shown(db, name)


@router.patch(ONE)
def change_pool(
    actor: AsOp, db: Db, name: str, body: PoolChange, seen: Seen, reply: Response, update_mask: Names = None
) -> Pool:
    if body.pool not in (None, name):
        raise UserError(f"The body has the name {body.pool!r}, and the address {name!r}. A pool cannot be renamed.")
    changes = {field: value for field, value in masked_by(update_mask, body).items() if value is not None}
    changes.pop("pool", None)
    pools.edit(actor, db, name, changes, seen)
    return get_pool(db, name, reply)


@router.delete(ONE, status_code=204)
def delete_pool(actor: AsOp, db: Db, name: str, seen: Seen) -> None:
    pools.delete(actor, db, name, seen)


def shown(db: Database, name: str) -> Pool:
    return _pool(pools.usage_by_name(db).get(name) or pools.PoolUsage(pools.get(db, name), 0, 0, 0, 0))


def _pool(usage: pools.PoolUsage) -> Pool:
    states = ("occupied", "running", "queued", "scheduled", "deferred", "open")
    slots = {f"{state}_slots": getattr(usage, state) for state in states}
    return Pool.model_validate(asdict(usage.pool) | slots | {"description": usage.pool.description or None})
