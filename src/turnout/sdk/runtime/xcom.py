"""`XCom`, for code that has no task instance, such as providers' links and cleanup tasks, and the base of backends."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from turnout.core.states import UNMAPPED
from turnout.core.task_requests import PullXComs
from turnout.core.values import RETURN_KEY
from turnout.sdk.exceptions import DagRunNotFound
from turnout.sdk.models import transactions
from turnout.sdk.models.base import Column, Model, Related, date_column
from turnout.sdk.models.sessions import Session
from turnout.sdk.runtime import serialization, xcom_backend, xcom_json, xcom_pulls
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.runtime.xcom_backend import Place
from turnout.sdk.runtime.xcom_limits import checked_key
from turnout.sdk.task_instance import TaskInstanceKey


class XCom(Model):
    __tablename__ = "xcom"
    _key = ("dag_id", "run_id", "task_id", "map_index", "key")
    XCOM_RETURN_KEY = RETURN_KEY

    dag_id = Column[str](str)
    run_id = Column[str](str)
    task_id = Column[str](str)
    map_index = Column[int](int, lambda _: UNMAPPED)
    key = Column[str](str)
    value = Column[Any](object)
    dag_run_id = Column[int](int)
    timestamp = date_column()
    logical_date = date_column()
    execution_date = date_column()
    dag_run = Related[DagRun]("dag_run", dag_id="dag_id", run_id="run_id")

    @classmethod
    def get_value(cls, *, ti_key: TaskInstanceKey, key: str = RETURN_KEY, session: object = None) -> Any:
        dag_id, task_id, run_id, _, map_index = ti_key
        return cls.get_one(key=key, dag_id=dag_id, task_id=task_id, run_id=run_id, map_index=map_index)

    @staticmethod
    def get_one(
        execution_date: datetime | None = None,
        key: str | None = RETURN_KEY,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        if not (dag_id and run_id):
            date = "logical_date__until" if include_prior_dates else "logical_date"
            named = {"key": key, "task_id": task_id, "dag_id": dag_id, "map_index": map_index, "run_id": run_id}
            found = XCom._first(session, "ORDER BY logical_date DESC, timestamp DESC", **named | {date: execution_date})
            return found._loaded() if found else None
        indexes, tasks = (UNMAPPED if map_index is None else map_index,), (task_id,) if task_id else None
        pulled = xcom_pulls.pull(PullXComs(dag_id, run_id, tasks, key, indexes, include_prior_dates))
        return pulled[-1].value() if pulled else None

    @staticmethod
    def get_many(
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: str | Iterable[str] | None = None,
        dag_ids: str | Iterable[str] | None = None,
        map_indexes: int | Iterable[int] | None = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: Any = None,
        *,
        run_id: str | None = None,
    ) -> Any:
        """Returns a SQLAlchemy query, as in Airflow, with the latest XCom first."""
        if (execution_date is None) == (run_id is None):
            raise ValueError("XCom.get_many needs either a run_id or an execution_date.")
        model: Any = XCom
        query = (session or Session()).query(XCom)
        filters = {"key": key, "task_id": task_ids, "dag_id": dag_ids, "map_index": map_indexes}
        for name, given in filters.items():
            if given is not None:
                column = getattr(XCom, name)
                query = query.filter(column.in_([given] if isinstance(given, str | int) else list(given)))
        if include_prior_dates and run_id:
            run: Any = DagRun
            date = query.session.query(run.logical_date).filter(run.dag_id == model.dag_id, run.run_id == run_id)
            query = query.filter(model.logical_date <= date.scalar_subquery())
        elif include_prior_dates:
            query = query.filter(model.logical_date <= execution_date)
        else:
            query = query.filter(model.run_id == run_id if run_id else model.logical_date == execution_date)
        query = query.order_by(model.logical_date.desc(), model.timestamp.desc())
        return query.limit(limit) if limit else query

    @classmethod
    def set(
        cls,
        key: str,
        value: Any,
        task_id: str,
        dag_id: str,
        execution_date: datetime | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int = UNMAPPED,
    ) -> None:
        place = Place(dag_id, run_id or _run_id(dag_id, execution_date), task_id, map_index, checked_key(key))
        transactions.replace(cls.__tablename__, place._asdict(), {"value": xcom_backend.store(value, place)}, session)

    @classmethod
    def clear(
        cls,
        execution_date: datetime | None = None,
        dag_id: str | None = None,
        task_id: str | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> None:
        if not (dag_id and task_id):
            raise TypeError("XCom.clear needs a dag_id and a task_id.")
        task = {"dag_id": dag_id, "run_id": run_id or _run_id(dag_id, execution_date), "task_id": task_id}
        _delete([task | {"map_index": map_index}], session)

    @classmethod
    def delete(
        cls,
        xcoms: "XCom | Iterable[XCom] | str" = (),
        session: object = None,
        *,
        map_index: int | None = None,
        **named: str,
    ) -> None:
        """Takes XComs from a query or, as in Airflow 3, a key with its dag_id, task_id and run_id."""
        if named or isinstance(xcoms, str):
            given = {"key": xcoms, "map_index": UNMAPPED if map_index is None else map_index} | named
            keys = [{column: given[column] for column in cls._key}]
        else:
            keys = [each._identity for each in ([xcoms] if isinstance(xcoms, XCom) else xcoms)]
        _delete(map(transactions.exactly, keys), session)

    @staticmethod
    def serialize_value(value: Any, **_place: Any) -> Any:
        """Gives bytes of JSON in dialect 2, and what JSON can hold in dialect 3, as those releases of Airflow do."""
        node = serialization.to_json(value)
        return json.dumps(node).encode() if xcom_backend.usual_form() == "json" else node

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        """Takes a row from a query or, from a backend, anything whose `value` is what serialize_value gave."""
        if isinstance(result, XCom):
            return result._loaded()
        if isinstance(value := result.value, bytes | bytearray):
            return xcom_json.read(value.decode())
        if isinstance(value, dict | list):
            return xcom_json.read(json.dumps(value, default=serialization.to_json))
        return value

    def orm_deserialize_value(self) -> Any:
        return self.value

    @staticmethod
    def purge(xcom: Any, session: object = None) -> None:
        """A backend removes the value from its store here."""

    def _loaded(self) -> Any:
        """Its `value` is what the database holds, which for a backend may be a reference."""
        if not xcom_backend.path():
            return self.value
        return xcom_backend.load(self._row.get("value") or serialization.encode(self.value), Place(**self._identity))


def _delete(conditions: Iterable[dict[str, Any]], session: object) -> None:
    rows = []
    with transactions.joining(session) as transaction:
        for each in conditions:
            rows += XCom._select(None, "", **each) if xcom_backend.path() else []
            transactions.delete(transaction, XCom.__tablename__, each)
    for row in rows:
        xcom_backend.purge(row, session)


def _run_id(dag_id: str, date: datetime | None) -> str:
    if not (run := date and DagRun._first(dag_id=dag_id, logical_date=date)):
        raise DagRunNotFound(f"{dag_id} has no run for {date}. Give the date or the run_id of one.")
    return run.run_id
