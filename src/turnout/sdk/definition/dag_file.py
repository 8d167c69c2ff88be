"""Importing one DAG file, from its text, and collecting the DAGs that it defines."""

import os
import sys
from pathlib import Path
from types import ModuleType

from turnout import dag_folder
from turnout.core.records import DagFile
from turnout.sdk.definition import dag_module, scope
from turnout.sdk.definition.dag import DAG
from turnout.sdk.exceptions import AirflowDagDuplicatedIdException, AirflowException
from turnout.sdk.extensions import policies


def import_dags(file: DagFile, violations: list[scope.DefinitionError] | None = None) -> dict[str, DAG]:
    """Returns the DAGs that the cluster's policies admit, and raises whatever the file raises.

    If `violations` is given, a policy's violation is added to it instead of raised, so the file's other DAGs load.
    """
    policies.load(file.root, os.path.dirname(file.path))
    admitted: dict[str, DAG] = {}
    for dag in _defined_in(file).values():
        family = [dag, *dag.subdags]
        try:
            if all(map(policies.admits, family)):
                admitted |= _by_id(family, file)
        except scope.DefinitionError as violation:
            if violations is None:
                raise violation.error from violation.error.__cause__
            violations.append(violation)
    return admitted


def _defined_in(file: DagFile) -> dict[str, DAG]:
    """Executes the file, and returns its DAGs without their subdags."""
    module = ModuleType(dag_module.name_of(file))
    sys.modules[module.__name__] = module
    outer, registered = scope.registered_dags, list[tuple[DAG, str]]()
    scope.registered_dags = registered
    try:
        dag_module.execute(file, module)
    except SystemExit as system_exit:
        message = (
            f"The file calls exit({system_exit.code!r}) while it is imported. "
            'Move that into a task, or under `if __name__ == "__main__":`.'
        )
        raise AirflowException(message).with_traceback(system_exit.__traceback__) from None
    finally:
        scope.registered_dags = outer
    own = [dag for dag, maker in registered if maker == file.path or not _is_dag_file(Path(maker), file.root)]
    found = [*own, *(value for value in vars(module).values() if issubclass(type(value), DAG))]
    return _by_id([dag for dag in found if not dag.parent_dag], file)


def _is_dag_file(module: Path, root: str) -> bool:
    """Whether the module is a DAG file itself. If so, its DAGs do not belong to a file that imports it."""
    return module.is_relative_to(root) and dag_folder.mentions_dags(module) and not dag_folder.is_ignored(module)


def _is_repeat(first: DAG, second: DAG) -> bool:
    """Whether one line made both DAGs with the same tasks, as when a @dag function is called twice."""
    return (first.defined_at, first.task_ids) == (second.defined_at, second.task_ids)


def _by_id(dags: list[DAG], file: DagFile) -> dict[str, DAG]:
    found: dict[str, DAG] = {}
    for dag in dags:
        dag.fileloc = file.path
        if (first := found.setdefault(dag.dag_id, dag)) is not dag and not _is_repeat(first, dag):
            error = AirflowDagDuplicatedIdException(
                f"The DAG id {dag.dag_id!r} is already used at {first.defined_at.file}:{first.defined_at.line}. "
                "Give each DAG its own id."
            )
            raise scope.DefinitionError(error, dag.defined_at)
        found[dag.dag_id] = dag
    return found
