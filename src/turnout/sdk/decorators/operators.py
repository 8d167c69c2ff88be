"""The operators behind @task and its variants."""

from collections.abc import Sequence

from turnout.sdk.decorators.base import DecoratedOperator
from turnout.sdk.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from turnout.sdk.sensors.python import PythonSensor


class PythonTask(DecoratedOperator, PythonOperator):
    custom_operator_name = "@task"
    template_fields: Sequence[str] = PythonOperator.template_fields


class BranchTask(DecoratedOperator, BranchPythonOperator):
    custom_operator_name = "@task.branch"
    template_fields: Sequence[str] = PythonOperator.template_fields


class ShortCircuitTask(DecoratedOperator, ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"
    template_fields: Sequence[str] = PythonOperator.template_fields


class SensorTask(DecoratedOperator, PythonSensor):
    custom_operator_name = "@task.sensor"
    template_fields: Sequence[str] = PythonOperator.template_fields
