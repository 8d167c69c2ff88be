"""The clearings and markings in Airflow's audit log."""

from urllib.parse import quote

from msgspec import Struct

from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.recorded import Run

# The names that the pages, the API and the commands of each release give them.
_EVENTS = (
    *("%clear%", "%success", "%failed", "%skipped"),
    *("%patch_task_instance", "%set_task_instances_state", "%bulk_task_instances"),
    *("%patch_dag_run", "%update_dag_run_state"),
)


class Action(Struct, array_like=True):
    event: str
    user: str | None
    run_id: str | None
    logical_date: float | None
    # The request's parameters, as JSON or as a Python literal.
    extra: str

    def is_about(self, run: Run) -> bool:
        quoted = (f"{mark}{name}{mark}" for name in (run.run_id, quote(run.run_id, safe="")) for mark in "'\"")
        return run.run_id == self.run_id or run.logical_date == self.logical_date or any(map(self.extra.count, quoted))

    @property
    def changes_a_state(self) -> bool:
        if self.event in ("success", "failed", "skipped"):
            # A task's own end has the same name as a marking in the pages of Airflow 2.
            return "confirmed" in self.extra
        return '"dry_run": true' not in self.extra and ("patch_" not in self.event or 'state"' in self.extra)


def clearings_and_markings(airflow: Installation, dag_id: str) -> list[Action]:
    patterns = {f"like{place}": each for place, each in enumerate(_EVENTS)}
    query = f"""
        SELECT event, owner, {airflow.optional("log", "run_id")}, {airflow.date_column} AS logical_at, extra FROM log
        WHERE dag_id = :dag_id AND extra IS NOT NULL AND ({" OR ".join(f"event LIKE :{name}" for name in patterns)})
    """
    return [each for each in airflow.stream(Action, query, dag_id=dag_id, **patterns) if each.changes_a_state]
