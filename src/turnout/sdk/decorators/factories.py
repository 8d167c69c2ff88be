"""The variants of @task, under the names that custom decorators import."""

from turnout.sdk.decorators.task import task

bash_task = task.bash
branch_external_python_task = task.branch_external_python
branch_task = task.branch
branch_virtualenv_task = task.branch_virtualenv
external_python_task = task.external_python
python_task = task.python
run_if = task.run_if
sensor_task = task.sensor
short_circuit_task = task.short_circuit
skip_if = task.skip_if
virtualenv_task = task.virtualenv
