"""Airflow 2's ways for a factory to find the DAG and the task group whose `with` block it is in."""

from turnout.sdk.definition import scope
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.task_group import TaskGroup


class DagContext:
    get_current_dag = staticmethod(scope.current_dag)
    push_context_managed_dag = staticmethod(DAG.__enter__)

    @staticmethod
    def pop_context_managed_dag() -> DAG | None:
        if dag := scope.current_dag():
            dag.__exit__()
        return dag


class TaskGroupContext:
    push_context_managed_task_group = staticmethod(TaskGroup.__enter__)

    @staticmethod
    def get_current_task_group(dag: DAG | None = None) -> TaskGroup | None:
        return scope.current_group(dag or scope.current_dag())

    @staticmethod
    def pop_context_managed_task_group() -> TaskGroup:
        group = scope.open_groups[-1]
        group.__exit__()
        return group
