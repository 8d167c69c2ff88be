"""The models of tasks' history, and of Airflow's history tables that Turnout does not keep.

The latter exist because cleanup DAGs name their columns at the top level. Running a query on one raises an error.
"""

from turnout.sdk.exceptions import AirflowException
from turnout.sdk.models.base import Column, Model, date_column


class _OfTask(Model):
    dag_id = Column[str](str)
    run_id = Column[str](str)
    task_id = Column[str](str)
    map_index = Column[int](int)
    execution_date = date_column()


class Log(_OfTask):
    __tablename__ = "log"

    id = Column[int](int)
    dttm = date_column()
    event = Column[str](str)
    logical_date = date_column()
    try_number = Column[int | None](int)
    owner = Column[str | None](str)
    extra = Column[str | None](str)


class _Period(_OfTask):
    id = Column[int](int)
    start_date = date_column()
    end_date = date_column()
    duration = Column[int](int)


class TaskFail(_Period):
    __tablename__ = "task_fail"


class TaskReschedule(_Period):
    __tablename__ = "task_reschedule"

    try_number = Column[int](int)
    reschedule_date = date_column()


class SlaMiss(_OfTask):
    __tablename__ = "sla_miss"
    _key = ("task_id", "dag_id", "execution_date")

    timestamp = date_column()
    description = Column[str | None](str)
    email_sent = Column[bool](bool)
    notification_sent = Column[bool](bool)


class RenderedTaskInstanceFields(_OfTask):
    __tablename__ = "rendered_task_instance_fields"
    _key = ("dag_id", "task_id", "run_id", "map_index")

    rendered_fields = Column[dict[str, object]](dict)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise AirflowException(
            "Turnout stores a try's rendered fields itself, and DAG code cannot. Cosmos writes them before its "
            'release 1.10, so upgrade it, or pass operator_args={"should_store_compiled_sql": False}.'
        )


class Job(Model):
    __tablename__ = "job"

    id = Column[int](int)
    dag_id = Column[str | None](str)
    state = Column[str](str)
    job_type = Column[str](str)
    hostname = Column[str](str)
    start_date = date_column()
    end_date = date_column()
    latest_heartbeat = date_column()

    @classmethod
    def most_recent_job(cls, session: object = None) -> "Job | None":
        return cls._first(session)


BaseJob = Job
