"""XComs that have been deleted, and that an XCom backend has yet to purge. Only a task's process can call that."""

from sqlalchemy import bindparam, exists, func, select

from turnout.core.records import XComRecord
from turnout.core.task_requests import TakeDiscardedXComs
from turnout.store.db.database import Database
from turnout.store.tables import discarded_xcoms, imported_runs, runs, xcoms

# A longer value is no reference.
_LONGEST = 2**16
_COLUMNS = ("run", "task_id", "map_index", "key", "value")

# Airflow's own row still refers to such a value, so it must stay in the store.
_IS_IMPORTED = exists().where(
    runs.c.id == xcoms.c.run,
    imported_runs.c.dag_id == runs.c.dag_id,
    imported_runs.c.run_id == runs.c.run_id,
    imported_runs.c.imported_at >= xcoms.c.at,
)
# Copies the XComs of one task, which are about to be deleted.
KEEP = discarded_xcoms.insert().from_select(
    _COLUMNS,
    select(*(xcoms.c[name] for name in _COLUMNS)).where(
        *(xcoms.c[name] == bindparam(name) for name in _COLUMNS[:3]),
        func.length(xcoms.c.value) <= _LONGEST,
        ~_IS_IMPORTED,
    ),
)


def take(db: Database, request: TakeDiscardedXComs) -> list[XComRecord]:
    row, task = discarded_xcoms.c, request.task
    run = select(runs.c.id).where(runs.c.dag_id == request.dag_id, runs.c.run_id == request.run_id).scalar_subquery()
    of_task = row.run == run, row.task_id == task.task_id, row.map_index == task.map_index
    if found := db.execute(select(row.key, row.value).distinct().where(*of_task)).all():
        with db.transaction():
            db.execute(discarded_xcoms.delete().where(*of_task))
    return [XComRecord(*task, key, value) for key, value in found]
