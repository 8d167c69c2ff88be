"""What the page of pools shows beside their settings: who holds their slots, and who waits for them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from turnout.core.states import TaskState
from turnout.operations.admin import pools
from turnout.operations.overview.causes import Case
from turnout.store.across import under_way
from turnout.store.db.database import Database
from turnout.web.pages.across import cases

_MOST_POOLS, _MOST_TASKS = 8, 10


def of(db: Database, listed: Collection[str], q: str) -> dict[str, Any]:
    """It covers the `listed` pools, and those that tasks name but that do not exist. Those with waiters come first."""
    groups = under_way.task_groups(db)
    usage = pools.usage_by_name(db, groups)
    users: dict[str, tuple[list[Case], list[Case]]] = defaultdict(lambda: ([], []))
    for group in groups:
        use = usage.get(group.pool)
        is_shown = group.pool in listed if use else q.casefold() in group.pool.casefold()
        if is_shown and (group.state is not TaskState.DEFERRED or (use and use.pool.include_deferred)):
            text = f"{group.state}, {group.slots * group.size:,} slot{'s' * (group.slots * group.size != 1)}"
            case = Case(group.dag_id, group.run, group.first, size=group.size, text=text)
            users[group.pool][group.state is TaskState.SCHEDULED].append(case)
    names = sorted(users, key=lambda name: (name != q, not users[name][1], name))[:_MOST_POOLS]
    shown = (case for name in names for side in users[name] for case in side[:_MOST_TASKS])
    return {
        "usage": usage,
        "pool_users": {name: users[name] for name in names},
        "most_tasks": _MOST_TASKS,
        "known": cases.look_up(db, shown),
    }
