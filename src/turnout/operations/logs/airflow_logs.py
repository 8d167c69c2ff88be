"""Where Airflow wrote the log of a try that has been imported."""

from types import SimpleNamespace
from typing import BinaryIO

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from turnout.core.errors import NotFound
from turnout.core.records import RunRecord, date_of, iso
from turnout.core.states import TaskKey
from turnout.executors.remote.remote_logs import RemoteLogFolder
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
    remote = RemoteLogFolder(folder, f"The log is {name} in {folder}, but [turnout] airflow_remote_log_folder")
    try:
        return remote.open(name)
    # Each kind of storage has errors of its own.
    except Exception as error:
        raise NotFound(f"The log {name} cannot be read from {folder}: {type(error).__name__}: {error}") from None
