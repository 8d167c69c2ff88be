"""The operators behind @task.virtualenv, @task.external_python and their branch forms."""

from collections.abc import Sequence

from turnout.sdk.decorators.base import DecoratedOperator
from turnout.sdk.operators.external_python import BranchExternalPythonOperator, ExternalPythonOperator
from turnout.sdk.operators.virtualenv import BranchPythonVirtualenvOperator, PythonVirtualenvOperator


class VirtualenvTask(DecoratedOperator, PythonVirtualenvOperator):
    custom_operator_name = "@task.virtualenv"
    template_fields: Sequence[str] = PythonVirtualenvOperator.template_fields


class BranchVirtualenvTask(DecoratedOperator, BranchPythonVirtualenvOperator):
    custom_operator_name = "@task.branch_virtualenv"
    template_fields: Sequence[str] = PythonVirtualenvOperator.template_fields


class ExternalPythonTask(DecoratedOperator, ExternalPythonOperator):
    custom_operator_name = "@task.external_python"
    template_fields: Sequence[str] = ExternalPythonOperator.template_fields


class BranchExternalPythonTask(DecoratedOperator, BranchExternalPythonOperator):
    custom_operator_name = "@task.branch_external_python"
    template_fields: Sequence[str] = ExternalPythonOperator.template_fields
