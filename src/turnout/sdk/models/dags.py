"""The models of DAGs, their tags and their import errors."""

from collections.abc import Iterable

from turnout.core.backports import Self
from turnout.sdk.models.base import Column, Model, Related, date_column
from turnout.sdk.runtime.dag_run import DagRun, get_last_dagrun


class DagTag(Model):
    __tablename__ = "dag_tag"
    _key = ("name", "dag_id")

    name = Column[str](str)
    dag_id = Column[str](str)
    dag: "Related[DagModel]" = Related("dag", dag_id="dag_id")

    def __repr__(self) -> str:
        return self.name


class DagModel(Model):
    __tablename__ = "dag"
    _key = ("dag_id",)

    dag_id = Column[str](str)
    is_paused = Column[bool](bool)
    is_active = Column[bool](bool)
    is_stale = Column[bool](bool)
    is_subdag = Column[bool](bool)
    fileloc = Column[str](str)
    last_parsed_time = date_column()
    has_import_errors = Column[bool](bool)
    owners = Column[str | None](str)
    description = Column[str | None](str)
    max_active_tasks = Column[int](int)
    max_active_runs = Column[int](int)
    schedule_interval = Column[str | None](str)
    timetable_summary = Column[str | None](str)
    next_dagrun = date_column()
    next_dagrun_data_interval_start = date_column()
    next_dagrun_data_interval_end = date_column()
    next_dagrun_create_after = date_column()
    tags = Related[tuple[DagTag, ...]]("dag_tag", many=True, dag_id="dag_id")

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    @classmethod
    def get_dagmodel(cls, dag_id: str, session: object = None) -> Self | None:
        return cls._first(session, dag_id=[dag_id])

    get_current = get_dagmodel

    @classmethod
    def get_paused_dag_ids(cls, dag_ids: Iterable[str], session: object = None) -> set[str]:
        return {dag.dag_id for dag in cls._select(session, dag_id=list(dag_ids), is_paused=True)}

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    def get_is_paused(self, *, session: object = None) -> bool:
        return self.is_paused

    def get_is_active(self, *, session: object = None) -> bool:
        return self.is_active

    def set_is_paused(self, is_paused: bool, including_subdags: bool = True, session: object = None) -> None:
        """Stores the change at once, whether or not the session is committed, as in Airflow."""
        self._store(None, is_paused=is_paused)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return get_last_dagrun(self.dag_id, session, include_externally_triggered)


class ParseImportError(Model):
    __tablename__ = "import_error"

    id = Column[int](int)
    timestamp = date_column()
    filename = Column[str](str)
    stacktrace = Column[str](str)
