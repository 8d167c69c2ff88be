"""What all runs of one scheduler share."""

import os
from functools import partial

from turnout import settings
from turnout.core.log_names import log_name
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.scheduler.hosts import Hosts
from turnout.scheduler.observer import Observer
from turnout.scheduler.triggers import Triggers
from turnout.store import answers
from turnout.store.database import Database
from turnout.store.journal import Journal


class Services:
    def __init__(self, db: Database, hosts: Hosts, observer: Observer) -> None:
        self.db = db
        self.journal = Journal(db)
        self.hosts = hosts
        self.loop = hosts.loop
        self.observer = observer
        self.answer = partial(answers.answer, db)
        self.triggers = Triggers(self.answer)
        self.free_slots = settings.integer("core", "parallelism") or 2**31
        self.max_map_length = settings.integer("core", "max_map_length")
        self.cleanup_seconds = settings.number("core", "killed_task_cleanup_time")
        self.callback_seconds = settings.number("turnout", "callback_timeout")
        self.import_seconds = settings.number("core", "dagbag_import_timeout")
        self._logs = str(settings.path("logging", "base_log_folder"))

    def log_path(self, run: RunRecord, key: TaskKey | None, try_number: int) -> str:
        return os.path.join(self._logs, log_name(run.dag_id, run.run_id, key, try_number))
