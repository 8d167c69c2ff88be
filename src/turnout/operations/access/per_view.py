"""A cache of what is worked out of all the DAGs that a database shows."""

from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from turnout.store.db.database import Database

T = TypeVar("T")

_MOST_KEPT = 32


class PerView(Generic[T]):
    """Users share a value only if they see the same DAGs. That of those who see all is never dropped."""

    def __init__(self) -> None:
        self._values: dict[object, T] = {}

    def get(self, db: "Database") -> T | None:
        return self._values.get(db.visible)

    def put(self, db: "Database", value: T) -> None:
        # Requests run on several threads, so the dictionary is replaced and never changed.
        kept = [(visible, each) for visible, each in self._values.items() if visible != db.visible]
        kept.sort(key=lambda pair: pair[0] is None)
        self._values = dict([*kept[-_MOST_KEPT:], (db.visible, value)])
