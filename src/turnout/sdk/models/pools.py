"""Pools, as DAG code sees and changes them."""

from typing import Any

from turnout.core.backports import Self
from turnout.core.graph import DEFAULT_POOL
from turnout.sdk.exceptions import AirflowException, PoolNotFound
from turnout.sdk.models import transactions
from turnout.sdk.models.base import Column, Model


class Pool(Model):
    __tablename__ = "slot_pool"
    _key = ("pool",)
    DEFAULT_POOL_NAME = DEFAULT_POOL

    id = Column[int](int)
    pool = Column[str](str)
    slots = Column[int](int)
    description = Column[str | None](str)
    include_deferred = Column[bool](bool)

    def __repr__(self) -> str:
        return str(self.pool)

    @classmethod
    def get_pools(cls, session: object = None) -> list[Self]:
        return cls._select(session)

    @classmethod
    def get_pool(cls, pool_name: str, session: object = None) -> Self | None:
        return cls._first(session, pool=[pool_name])

    @classmethod
    def get_default_pool(cls, session: object = None) -> Self | None:
        return cls.get_pool(DEFAULT_POOL, session)

    @classmethod
    def create_or_update_pool(
        cls, name: str, slots: int, description: str = "", include_deferred: bool = False, session: object = None
    ) -> Self | None:
        """Stores the pool at once, whether or not the session is committed, as in Airflow."""
        values = {"slots": slots, "description": description, "include_deferred": include_deferred}
        if stored := cls.get_pool(name):
            stored._store(None, **values)
        else:
            transactions.replace(cls.__tablename__, {"pool": name}, values, None)
        return cls.get_pool(name)

    @classmethod
    def delete_pool(cls, name: str, session: object = None) -> Self:
        if name == DEFAULT_POOL:
            raise AirflowException(f"{DEFAULT_POOL} cannot be deleted, since every task without a pool is in it.")
        if not (stored := cls.get_pool(name)):
            raise PoolNotFound(f"Pool {name} does not exist.")
        with transactions.joining(None) as transaction:
            transactions.delete(transaction, cls.__tablename__, stored._identity)
        return stored

    @classmethod
    def slots_stats(cls, *, lock_rows: bool = False, session: object = None) -> dict[str, dict[str, float]]:
        return {
            pool.pool: {
                "total": pool._total,
                "open": pool.open_slots(),
                **{state: pool._slots_in(state) for state in ("running", "queued", "deferred", "scheduled")},
            }
            for pool in cls.get_pools(session)
        }

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._members(Column)}

    def running_slots(self, session: object = None) -> int:
        return self._slots_in("running")

    def queued_slots(self, session: object = None) -> int:
        return self._slots_in("queued")

    def scheduled_slots(self, session: object = None) -> int:
        return self._slots_in("scheduled")

    def deferred_slots(self, session: object = None) -> int:
        return self._slots_in("deferred")

    def occupied_slots(self, session: object = None) -> int:
        return self._slots_in("running", "queued", *["deferred"] * bool(self.include_deferred))

    def open_slots(self, session: object = None) -> float:
        return self._total - self.occupied_slots()

    @property
    def _total(self) -> float:
        return float("inf") if self.slots == -1 else self.slots

    def _slots_in(self, *states: str) -> int:
        # Only a running run has tasks in these states, and such runs are few, so the query starts from them.
        query = """
            SELECT CAST(coalesce(sum(pool_slots), 0) AS bigint) FROM task_instance
            WHERE pool = :pool AND state IN :states AND (dag_id, run_id) IN (
                SELECT dag_id, run_id FROM dag_run WHERE state = 'running'
            )
        """
        return int(transactions.Transaction().execute(query, [{"pool": self.pool, "states": states}]).rows[0][0])
