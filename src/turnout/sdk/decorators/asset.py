"""@asset and @asset.multi, which make a function both an asset and a DAG of one task that updates it."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from turnout.core.assets import ByName
from turnout.sdk.assets.declarations import Asset, AssetAll, AssetWatcher, BaseAsset, asset_from_spec
from turnout.sdk.assets.outlets import declared
from turnout.sdk.decorators.base import TaskDecorator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.operators.python import PythonOperator
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context

Function = Callable[..., Any]

_NOT_INLETS = ("self", "context", "outlet_events")


class AssetOperator(PythonOperator):
    """Each parameter without a default is `self`, `context`, `outlet_events`, or the name of an asset to read."""

    custom_operator_name = "@asset"

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        own = self.outlets[0] if len(self.outlets) == 1 else AssetAll(*self.outlets)
        given = {"self": own, "context": context, "outlet_events": context["outlet_events"]}
        return {name: given[name] if name in given else self._inlet(name) for name in _required(self.python_callable)}

    def _inlet(self, name: str) -> Asset:
        nearby = getattr(self.python_callable, "__globals__", {}).get(name)
        return nearby if isinstance(nearby, Asset) and nearby.name == name else asset_from_spec(declared(ByName(name)))


def _required(function: Function) -> list[str]:
    parameters = [each for each in callables.signature(function).parameters.values() if each.default is each.empty]
    for each in parameters:
        if each.kind not in (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY):
            raise TypeError(f"@asset passes each argument by its name, so it cannot fill {str(each)!r}. Remove it.")
    return [each.name for each in parameters]


def _define(function: Function, outlets: list[BaseAsset], name: str, dag_arguments: dict[str, Any]) -> None:
    dag_arguments = {"catchup": False, **dag_arguments}
    with DAG(dag_arguments.pop("dag_id", None) or name, **dag_arguments):
        if not isinstance(function, TaskDecorator):
            inlets = [Asset.ref(name=name) for name in _required(function) if name not in _NOT_INLETS]
            AssetOperator(task_id=function.__name__, python_callable=function, inlets=inlets, outlets=outlets)
        elif "outlets" in function.kwargs:
            raise TypeError("@asset sets the outlets of its task. Remove them from @task, or use @asset.multi.")
        else:
            function.override(outlets=outlets)()


class AssetDecorator:
    """The class of `asset`. Arguments that do not describe the asset are passed to its DAG."""

    def __call__(
        self,
        *,
        schedule: Any,
        name: str | None = None,
        uri: str | None = None,
        group: str | None = None,
        extra: Mapping[str, Any] | None = None,
        watchers: Collection[AssetWatcher] | None = None,
        **dag_arguments: Any,
    ) -> Callable[[Function], Asset]:
        def decorate(function: Function) -> Asset:
            made = Asset(name or function.__name__, uri, group=group, extra=extra, watchers=watchers)
            _define(function, [made], made.name, dag_arguments | {"schedule": schedule})
            return made

        return decorate

    def multi(
        self, *, schedule: Any, outlets: Collection[BaseAsset], **dag_arguments: Any
    ) -> Callable[[Function], AssetAll]:
        if not outlets:
            raise ValueError("Give @asset.multi the assets that it updates: outlets=[Asset(...), ...].")

        def decorate(function: Function) -> AssetAll:
            _define(function, list(outlets), function.__name__, dag_arguments | {"schedule": schedule})
            return AssetAll(*outlets)

        return decorate


asset = AssetDecorator()
