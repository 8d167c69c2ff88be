"""The turn that `run`, `dag.test()` and the scheduler all take: start what can start, commit, act, and sleep."""

from turnout.core.records import RunRecord
from turnout.scheduler.active_run import ActiveRun, TaskFilter
from turnout.scheduler.services import Services
from turnout.store.database import DatabaseTrouble
from turnout.store.versions import Version

_RETRY_SECONDS = 1.0


class Engine:
    def __init__(self, services: Services) -> None:
        self.services = services
        # By the run's id, and the one that has waited longest for a turn first.
        self.runs: dict[int, ActiveRun] = {}
        self.trouble: str | None = None

    def take(self, record: RunRecord, version: Version, marked: TaskFilter | None = None) -> ActiveRun:
        run = self.runs[record.id] = ActiveRun(self.services, record, version, marked)
        return run

    def settle(self) -> list[ActiveRun]:
        """Carries out all that follows from the events so far. Returns the runs that are now over."""
        advancing = list(self.runs.values())
        while advancing := [run for run in advancing if run.advance()]:
            for run in advancing:
                self.runs[run.record.id] = self.runs.pop(run.record.id)
        if not self._commit():
            return []
        self.services.loop.flush()
        return [self.runs.pop(key) for key, run in list(self.runs.items()) if run.is_done]

    def _commit(self) -> bool:
        try:
            self.services.journal.commit()
        except DatabaseTrouble as trouble:
            if str(trouble) != self.trouble:
                self.trouble = str(trouble)
                self.services.observer.trouble(f"{trouble} Nothing starts until it can; no result is lost meanwhile.")
            self.services.loop.call_later(_RETRY_SECONDS, lambda: None)
            return False
        self.trouble = None
        return True
