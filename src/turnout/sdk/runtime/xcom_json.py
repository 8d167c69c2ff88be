"""The JSON in which XCom backends keep values. They write Turnout's tags, and read Airflow's too."""

import json
from collections.abc import Iterator
from typing import Any

from turnout.core.values import TAG
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import serialization


def read(text: str) -> Any:
    if TAG not in text and ("__classname__" in text or "__var" in text):
        from turnout.core import airflow_values

        try:
            text = airflow_values.json_value(text)
        except airflow_values.Unreadable as why:
            raise AirflowException(f"Airflow stored values here that cannot be read, because {why}.") from None
    return serialization.decode(text)


class XComEncoder(json.JSONEncoder):
    def default(self, o: object) -> object:
        return serialization.to_json(o)

    def encode(self, o: object) -> str:
        return "".join(self.iterencode(o, _one_shot=True))

    def iterencode(self, o: object, _one_shot: bool = False) -> Iterator[str]:
        # By way of the text, which has the secrets tagged, so that the task which reads them masks them too.
        return super().iterencode(json.loads(serialization.encode(o)), _one_shot)


class XComDecoder(json.JSONDecoder):
    def decode(self, s: str, *_: Any) -> Any:
        return read(s)
