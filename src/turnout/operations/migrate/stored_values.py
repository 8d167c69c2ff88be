"""The XComs and confs in Airflow's tables, in the form of core/values.py."""

import json

from turnout.core.airflow_values import Unreadable as Unreadable
from turnout.core.airflow_values import json_value as json_value
from turnout.operations.migrate import plain_pickles

_PICKLE_MARK = "\x80"


def xcom(stored: str | None, major: int) -> str:
    """`stored` is the column's bytes in Airflow 2, and its JSON text in Airflow 3."""
    if stored and major == 2 and stored.startswith(_PICKLE_MARK):
        raise Unreadable("they are pickled, and Turnout never loads a pickle")
    if major == 2:
        return json_value(stored.encode("latin-1", "backslashreplace").decode(errors="replace") if stored else "null")
    return json_value(stored or "null")


def conf(stored: str | None, major: int) -> str:
    try:
        value = stored and (plain_pickles.read(stored.encode("latin-1")) if major == 2 else json.loads(stored))
        if isinstance(value or {}, dict):
            return json.dumps(value or {}, allow_nan=False)
    except (ValueError, TypeError):
        pass
    raise Unreadable("they are not JSON objects. Their runs have an empty conf")
