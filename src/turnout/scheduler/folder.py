"""Keeping the stored DAGs in step with the DAGs folder."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from turnout import dag_folder, settings
from turnout.core.errors import Refusal
from turnout.core.records import Stamp
from turnout.scheduler.hosts import Host, Hosts
from turnout.store import dags
from turnout.store.dags import FileRecord
from turnout.store.database import Database

# A file that takes longer no longer counts against [dag_processor] parsing_processes, so it delays no other.
_PATIENCE_SECONDS = 1.0


class FolderReader:
    def __init__(self, db: Database, hosts: Hosts, on_read: Callable[[FileRecord], object] = lambda _: None) -> None:
        self.folder = settings.path("core", "dags_folder")
        self._db = db
        self._hosts = hosts
        self._on_read = on_read
        self._at_once = max(1, settings.integer("dag_processor", "parsing_processes"))
        self._waiting: deque[str] = deque()
        self._loading: dict[str, tuple[Stamp, Host]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._loading)

    def scan(self, *, retry_errors: bool = False, older_than: float = 0.0) -> None:
        """Queues the files that are new or changed, or were last read before `older_than`."""
        present = [str(path) for path in dag_folder.find(self.folder)]
        known = dags.files(self._db)
        if gone := known.keys() - set(present):
            with self._db.transaction():
                dags.forget_files(self._db, gone)

        def is_current(record: FileRecord | None) -> bool:
            if not record or not record.stamps or (retry_errors and record.error):
                return False
            return record.parsed_at >= older_than and dag_folder.unchanged(record.stamps)

        self._waiting = deque(dict.fromkeys([*self._waiting, *(p for p in present if not is_current(known.get(p)))]))

    def advance(self) -> None:
        for path, (stamp, host) in list(self._loading.items()):
            if host.loaded:
                del self._loading[path]
                self._record(stamp, host)
        patience = time.time() - _PATIENCE_SECONDS
        free = self._at_once - sum(host.born_at > patience for _, host in self._loading.values())
        for _ in range(len(self._waiting)):
            if free <= 0:
                break
            path = self._waiting.popleft()
            if path in self._loading:
                self._waiting.append(path)
            else:
                free -= self._start(path)

    def _start(self, path: str) -> bool:
        # Before reading, so that a change in between shows as a change.
        stamp = dag_folder.stamp(path)
        try:
            file = dag_folder.read(path, self.folder if self.folder.is_dir() else None)
        except Refusal as refusal:
            if Path(path).is_symlink() or Path(path).exists():
                self._store(FileRecord(path, (stamp,), (), str(refusal), time.time(), 0.0), None)
            return False
        self._loading[path] = stamp, Host(self._hosts, file)
        self._hosts.loop.call_later(_PATIENCE_SECONDS, lambda: None)
        return True

    def _record(self, stamp: Stamp, host: Host) -> None:
        assert host.loaded is not None
        stamps = (stamp, *(each for each in host.loaded.files_read if each.path != stamp.path))
        record = FileRecord(stamp.path, stamps, tuple(host.variables), host.loaded.error, time.time(), host.load_seconds)
        host.close()
        self._store(record, host)

    def _store(self, record: FileRecord, host: Host | None) -> None:
        with self._db.transaction():
            if record.error or not (host and host.loaded):
                dags.record_failure(self._db, record)
            else:
                dags.record_file(self._db, record, host.file, host.loaded.graphs)
        self._on_read(record)

    def close(self) -> None:
        for _, host in self._loading.values():
            host.close()
