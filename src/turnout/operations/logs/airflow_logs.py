"""Where Airflow wrote the log of a try that has been imported."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import BinaryIO

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from turnout.core.errors import NotFound, UserError
from turnout.core.records import RunRecord, date_of, iso
from turnout.core.states import TaskKey
from turnout.executors.logs import remote_folder
from turnout.operations.logs.seekable_log import SeekableLog
from turnout.secrets.redaction import redact
from turnout.store import imports
from turnout.store.db.database import Database


def name_of(db: Database, run: RunRecord, key: TaskKey, try_number: int) -> str | None:
    """By the log_filename_template that Airflow had when it made the run. None for a run that was not imported."""
    imported = imports.runs(db, run.dag_id, [run.run_id]).get(run.run_id)
    if not (imported and (template := imported.log_template)):
        return None
    ids = {"dag_id": run.dag_id, "run_id": run.run_id, "try_number": try_number, **key._asdict()}
    times = {"data_interval_start": run.interval_start, "data_interval_end": run.interval_end}
    times |= dict.fromkeys(("execution_date", "logical_date"), run.logical_date)
    try:
        if "{{" not in template:
            fields = {**ids, **{name: iso(at) for name, at in times.items()}}
            return SandboxedEnvironment().from_string("{{ it.format(**fields) }}").render(it=template, fields=fields)
        dates, ts = {name: date_of(at) for name, at in times.items()}, iso(run.logical_date)
        short = {"ts": ts, "ds": ts[:10], "ds_nodash": ts[:10].replace("-", "")}
        short["ts_nodash"] = ts[:19].replace("-", "").replace(":", "")
        ti = SimpleNamespace(**ids, **dates)
        environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined)
        return environment.from_string(template).render(ids | dates | short, ti=ti, task_instance=ti, dag_run=ti)
    except (jinja2.TemplateError, LookupError, ValueError) as error:
        raise NotFound(
            f"Airflow named this log by the template {template}, which cannot be filled in: {error}."
        ) from None


def open_remote(folder: str, name: str) -> BinaryIO:
    if ".." in name.split("/"):
        raise NotFound(f"The log {name} is outside {folder}.")
    return _RemoteFile(folder, name).buffered()


class _RemoteFile(SeekableLog):
    def __init__(self, url: str, name: str) -> None:
        self._url, self._name, self._folder = url, name, remote_folder.for_reading(url)
        with self._explained():
            self._size = self._folder.size(name)

    def measure(self) -> int:
        return self._size

    def read_at(self, offset: int, most: int) -> bytes:
        with self._explained():
            return self._folder.read(self._name, offset, min(most, self._size - offset))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise NotFound(f"The log {self._name} cannot be read from {redact(self._url)}: {error}") from None
