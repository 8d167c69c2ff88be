"""Cluster policies: the functions of airflow_local_settings, and those of packages with an entry point."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from turnout import extensions, settings
from turnout.core.graph import Location
from turnout.extensions import LOCAL_SETTINGS
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.exceptions import AirflowClusterPolicyError, AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
from turnout.sdk.utils import signatures

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG

MUTATION_HOOK = "task_instance_mutation_hook"
_HOOKS = ("dag_policy", "task_policy", MUTATION_HOOK, "pod_mutation_hook")
# For these hooks, the first result that is not None is used.
_FIRST_RESULT_HOOKS = ("get_airflow_context_vars", "get_dagbag_import_timeout")

# The loaded functions, by the name of their hook. Each takes the hook's arguments as keywords.
in_force: dict[str, list[Callable[..., Any]]] = {}
_has_loaded = False


def load(dags_folder: str, *more_folders: str) -> None:
    """Raises whatever importing the policies raises, since no DAG may load with a policy missing."""
    global in_force, _has_loaded
    extensions.extend_path(dags_folder, *more_folders)
    own = local_settings(dags_folder)
    own.setdefault("task_policy", own.get("policy") if inspect.isfunction(own.get("policy")) else None)
    found = {name: [_by_position(name, own[name])] for name in _HOOKS + _FIRST_RESULT_HOOKS if own.get(name)}
    if extensions.has_entry_points(extensions.POLICY_GROUP):
        from turnout.sdk.extensions import policy_packages

        for name, hook in policy_packages.hooks(_HOOKS + _FIRST_RESULT_HOOKS).items():
            found.setdefault(name, []).append(hook)
    in_force, _has_loaded = found, True


def local_settings(dags_folder: str) -> dict[str, Any]:
    """Returns the names that airflow_local_settings exports, with their values."""
    module = sys.modules.get(LOCAL_SETTINGS) or _import_local_settings(dags_folder)
    if module is None:
        return {}
    return {name: getattr(module, name) for name in getattr(module, "__all__", None) or dir(module)}


def _import_local_settings(dags_folder: str) -> ModuleType | None:
    # A copy in the DAGs folder counts, as it did until Airflow 2.10, but the administrator's takes precedence.
    trusted = [folder for folder in sys.path if not Path(folder).is_relative_to(dags_folder)]
    trusted += map(str, [*extensions.config_folders(), extensions.plugins_folder()])
    spec = PathFinder.find_spec(LOCAL_SETTINGS, trusted) or importlib.util.find_spec(LOCAL_SETTINGS)
    if not spec or not spec.loader:
        return None
    module = sys.modules[LOCAL_SETTINGS] = importlib.util.module_from_spec(spec)
    try:
        if isinstance(spec.loader, SourceFileLoader):
            # A cached .pyc would hide an edit that kept the file's size and came within the same second.
            exec(spec.loader.source_to_code(spec.loader.get_data(spec.loader.path), spec.loader.path), vars(module))
        else:
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[LOCAL_SETTINGS]
        raise
    return module


def _by_position(name: str, function: Any) -> Callable[..., Any]:
    """Adapts a hook, whose parameters may have any names. Airflow 2's mutation hook has one fewer than Airflow 3's."""
    if not callable(function):
        raise TypeError(f"{name} in {LOCAL_SETTINGS} must be a function, but is {function!r}.")
    parameters = signatures.signature(function).parameters

    def call(**arguments: Any) -> Any:
        if all(each in arguments for each in parameters) and len(arguments) > 1:
            return function(**{each: arguments[each] for each in parameters})
        return function(*list(arguments.values())[: 2 if "dag_run" in parameters else 1])

    return call


def call(name: str, **arguments: Any) -> Any:
    for function in in_force.get(name, ()):
        if (result := function(**arguments)) is not None and name in _FIRST_RESULT_HOOKS:
            return result
    return None


def admits(dag: "DAG") -> bool:
    """Applies the policies to the DAG and its tasks. Returns False if one skips it, or raises DefinitionError."""
    try:
        _apply("dag_policy", f"the DAG {dag.dag_id}", dag.defined_at, dag=dag)
        for task in dag.tasks if "task_policy" in in_force else ():
            _apply("task_policy", f"the task {task.task_id} of {dag.dag_id}", task.defined_at, task=task)
    except AirflowClusterPolicySkipDag:
        return False
    return True


def _apply(name: str, subject: str, where: Location, **arguments: Any) -> None:
    try:
        call(name, **arguments)
    except AirflowClusterPolicySkipDag:
        raise
    except AirflowClusterPolicyViolation as violation:
        # This is add_note(), which Python 3.10 lacks.
        vars(violation).setdefault("__notes__", []).append(f"The cluster's {name} refuses {subject}.")
        raise DefinitionError(violation, where) from None
    except Exception as cause:
        error = AirflowClusterPolicyError(f"The cluster's {name} failed on {subject}: {type(cause).__name__}: {cause}")
        error.__cause__ = cause
        raise DefinitionError(error, where) from None


def import_timeout(path: str) -> float:
    seconds = call("get_dagbag_import_timeout", dag_file_path=path)
    if not isinstance(seconds, int | float | None):
        raise TypeError(f"get_dagbag_import_timeout must return a number of seconds, but returned {seconds!r}.")
    return settings.number("core", "dagbag_import_timeout") if seconds is None else seconds


def context_vars(context: Mapping[str, Any]) -> Mapping[str, str]:
    values = call("get_airflow_context_vars", context=context) or {}
    for key, value in values.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"get_airflow_context_vars must return text for text, but has {key!r}: {value!r}.")
    return values


def _in_settings(name: str, *parameters: str) -> Callable[..., Any]:
    """Makes the hook that `airflow.settings` exports, which providers and a team's tests of its policies call."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        if not _has_loaded:
            load(str(settings.path("core", "dags_folder")))
        return call(name, **dict.fromkeys(parameters) | dict(zip(parameters, args, strict=False)) | kwargs)

    return hook


dag_policy = _in_settings("dag_policy", "dag")
task_policy = _in_settings("task_policy", "task")
task_instance_mutation_hook = _in_settings(MUTATION_HOOK, "task_instance", "dag_run")
pod_mutation_hook = _in_settings("pod_mutation_hook", "pod")
