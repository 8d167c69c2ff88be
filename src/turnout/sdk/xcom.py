"""`XCom`, for code that reads a value without a task instance, as providers' links do."""

from typing import Any

from turnout.core.questions import PullXComs
from turnout.core.records import XComRecord
from turnout.core.states import UNMAPPED
from turnout.core.values import RETURN_KEY
from turnout.sdk import link
from turnout.sdk.serialization import decode
from turnout.sdk.task_instance import TaskInstanceKey


class XCom:
    XCOM_RETURN_KEY = RETURN_KEY

    @classmethod
    def get_value(cls, *, ti_key: TaskInstanceKey, key: str = RETURN_KEY) -> Any:
        dag_id, task_id, run_id, _, map_index = ti_key
        return cls.get_one(key=key, dag_id=dag_id, task_id=task_id, run_id=run_id, map_index=map_index)

    @staticmethod
    def get_one(
        *,
        dag_id: str,
        task_id: str,
        run_id: str,
        key: str | None = RETURN_KEY,
        map_index: int | None = None,
        include_prior_dates: bool = False,
    ) -> Any:
        indexes = (UNMAPPED if map_index is None else map_index,)
        records = link.ask(PullXComs(dag_id, run_id, (task_id,), key, indexes, include_prior_dates), list[XComRecord])
        return decode(records[-1].value) if records else None
