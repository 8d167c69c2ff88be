"""Cluster policies that come as pluggy plugins. This module is imported only if a package has one."""

import functools
from collections.abc import Callable
from typing import Any

import pluggy

from turnout.extensions import POLICY_GROUP

hookimpl = pluggy.HookimplMarker(POLICY_GROUP)
_hookspec = pluggy.HookspecMarker(POLICY_GROUP)


class _Specifications:
    @_hookspec
    def dag_policy(self, dag: object) -> None: ...

    @_hookspec
    def task_policy(self, task: object) -> None: ...

    @_hookspec
    def task_instance_mutation_hook(self, task_instance: object, dag_run: object) -> None: ...

    @_hookspec
    def pod_mutation_hook(self, pod: object) -> None: ...

    @_hookspec(firstresult=True)
    def get_airflow_context_vars(self, context: object) -> None: ...

    @_hookspec(firstresult=True)
    def get_dagbag_import_timeout(self, dag_file_path: str) -> None: ...


@functools.cache
def hooks(names: tuple[str, ...]) -> dict[str, Callable[..., Any]]:
    """Returns those of the named hooks that some package implements."""
    manager = pluggy.PluginManager(POLICY_GROUP)
    manager.add_hookspecs(_Specifications)
    manager.load_setuptools_entrypoints(POLICY_GROUP)
    # This raises for a misspelt hook, which would otherwise never be called.
    manager.check_pending()
    return {name: hook for name in names if (hook := getattr(manager.hook, name)).get_hookimpls()}
