"""The names that `from turnout import ...` gives. Each is public, and must keep working in later releases."""

from turnout.core.rules import TriggerRule
from turnout.sdk.assets.declarations import Asset
from turnout.sdk.decorators.dag import dag
from turnout.sdk.decorators.task import setup, task, teardown
from turnout.sdk.decorators.task_group import task_group
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.dag_bag import DagBag
from turnout.sdk.definition.dependencies import Label, chain, chain_linear, cross_downstream
from turnout.sdk.definition.params import Param
from turnout.sdk.definition.task_group import TaskGroup
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from turnout.sdk.notify.notifier import BaseNotifier
from turnout.sdk.operators.bash import BashOperator
from turnout.sdk.operators.branch import BaseBranchOperator
from turnout.sdk.operators.empty import EmptyOperator
from turnout.sdk.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from turnout.sdk.runtime.context import Context, get_current_context
from turnout.sdk.runtime.variable import Variable
from turnout.sdk.sensors.base import BaseSensorOperator, PokeReturnValue
from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent

__all__ = [
    "DAG",
    "AirflowException",
    "AirflowFailException",
    "AirflowSkipException",
    "Asset",
    "BaseBranchOperator",
    "BaseNotifier",
    "BaseOperator",
    "BaseSensorOperator",
    "BaseTrigger",
    "BashOperator",
    "BranchPythonOperator",
    "Context",
    "DagBag",
    "EmptyOperator",
    "Label",
    "Param",
    "PokeReturnValue",
    "PythonOperator",
    "ShortCircuitOperator",
    "TaskGroup",
    "TriggerEvent",
    "TriggerRule",
    "Variable",
    "XComArg",
    "chain",
    "chain_linear",
    "cross_downstream",
    "dag",
    "get_current_context",
    "setup",
    "task",
    "task_group",
    "teardown",
]
