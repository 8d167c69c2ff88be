"""Works out what tasks' functions return, where params, the conf and other such functions are all that they need."""

import inspect
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple, cast

from turnout.core.previews.preview import Forecast
from turnout.core.reasons import Raised, SkippedItself
from turnout.core.rules import TriggerRule
from turnout.core.topology import Topology
from turnout.core.values import RETURN_KEY
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.params import DagParam
from turnout.sdk.definition.xcom_arg import PlainXComArg
from turnout.sdk.exceptions import AirflowSkipException
from turnout.sdk.operators.branch import BaseBranchOperator, BranchMixIn
from turnout.sdk.operators.python import PythonOperator, ShortCircuitOperator
from turnout.sdk.previews.isolation import Isolation, StandIn, Withheld
from turnout.sdk.runtime import callables, context
from turnout.sdk.runtime.context import Context
from turnout.sdk.static_analysis.reach import is_ours
from turnout.sdk.templates import jinja
from turnout.sdk.templates.template_fields import LiteralValue
from turnout.secrets.masking import masked


class _Watched(dict[str, Any]):
    """Notes the keys that are read. To go through it is to read them all."""

    def __init__(self, values: Mapping[str, Any], read: set[str]) -> None:
        super().__init__(values)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._read.add(str(key))
        return super().__contains__(key)

    def __iter__(self) -> Iterator[str]:
        self._read.update(super().keys())
        return super().__iter__()

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __bool__(self) -> bool:
        return super().__len__() > 0

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> Any:
        return {key: self[key] for key in self}.keys()

    def values(self) -> Any:
        return {key: self[key] for key in self}.values()

    def items(self) -> Any:
        return {key: self[key] for key in self}.items()


class _Result(NamedTuple):
    keys: set[str]
    value: Any = None
    error: Exception | None = None
    unknown: str | None = None


class Forecaster:
    def __init__(self, dag: DAG, topology: Topology, conf: Mapping[str, Any]) -> None:
        self.dag, self.topology, self.conf = dag, topology, conf
        self._results: dict[str, _Result] = {}

    def forecast(self, task: BaseOperator) -> Forecast:
        """For a branch, a short circuit, or a task that others are mapped over."""
        read, value, error, unknown = self.result(task)
        keys = tuple(key for key in self.conf if key in read)
        if unknown:
            return Forecast(unknown=unknown, keys=keys)
        if isinstance(error, AirflowSkipException):
            return Forecast(raises=SkippedItself(masked(str(error))), keys=keys)
        if error:
            return Forecast(raises=Raised(type(error).__name__, masked(str(error))), keys=keys)
        is_several = type(value) in (list, tuple, set, frozenset)
        items = len(value) if is_several or isinstance(value, dict) else None
        if isinstance(task, ShortCircuitOperator):
            return Forecast(bool(value), items, keys=keys)
        names = () if value is None else tuple(value) if is_several else (value,)
        if isinstance(task, BranchMixIn) and all(type(name) is str for name in names):
            return Forecast(tuple(map(masked, names)), items, keys=keys)
        if isinstance(task, BranchMixIn) or items is None:
            wanted = "ids of tasks" if isinstance(task, BranchMixIn) else "a list to map over"
            return Forecast(unknown=f"it returns a {type(value).__name__}, and not {wanted}", keys=keys)
        return Forecast(items=items, keys=keys)

    def result(self, task: BaseOperator) -> _Result:
        if task.task_id not in self._results:
            self._results[task.task_id] = _Result(set(), unknown="it needs its own value")
            self._results[task.task_id] = Call(self, task).result()
        return self._results[task.task_id]


class Call:
    """One task's function and templates, with a context that has only params, the conf and values of other tasks."""

    def __init__(self, forecaster: Forecaster, task: BaseOperator) -> None:
        self._forecaster, self._task = forecaster, task
        self.read: set[str] = set()
        self.isolation = isolation = Isolation({id(context.get_current_context): lambda: self._context})
        self._context: dict[str, Any] = {key: isolation.stand_in(key) for key in context.KEYS}
        dag, conf = forecaster.dag, isolation.copy(dict(forecaster.conf), "the conf")
        self._context["dag_run"] = isolation.only("dag_run", conf=_Watched(conf, self.read), dag_id=dag.dag_id)
        self._context["ti"] = self._context["task_instance"] = isolation.only("ti", xcom_pull=self._pull)
        try:
            params = context.run_params(Context(dag=dag, task=task, dag_run=SimpleNamespace(conf=conf)))
        except Exception:
            # A param that lacks a value concerns only the tasks that use params.
            return
        self._context["params"] = _Watched(isolation.copy(dict(params), "a param"), self.read)

    def result(self) -> _Result:
        task, cls = self._task, type(self._task)
        if self._forecaster.topology.tasks[task.task_id].expansion:
            return _Result(self.read, unknown="it is mapped")
        methods = [getattr(cls, name) for name in ("execute", "execute_callable") if hasattr(cls, name)]
        if not (isinstance(task, PythonOperator | BaseBranchOperator) and all(map(is_ours, methods))):
            return _Result(self.read, unknown=f"only running its {task.task_type} can tell")
        value = error = None
        try:
            value = self._call()
            # A result may hold a stand-in, which is no more known for having been returned.
            repr(value)
        except Withheld:
            pass
        except Exception as raised:
            error = raised
        if self.isolation.lacked:
            return _Result(self.read, unknown=f"it needs {self.isolation.lacked}")
        is_our_doing = isinstance(error, RecursionError | NameError) or StandIn.__name__ in str(error)
        if is_our_doing or inspect.iscoroutine(value) or inspect.isgenerator(value):
            return _Result(self.read, unknown="only running it can tell")
        return _Result(self.read, value, error)

    def rendered(self, value: Any) -> Any:
        """The value of a template field. It raises Withheld if that needs more than this context has."""
        if isinstance(value, str) and "{" in value:
            # Without the DAG, the environment has none of the user's macros, which could do anything.
            environment = jinja.environment(None, native=self._task.renders_natively)
            try:
                return environment.from_string(value).render(self._context)
            except Exception:
                self.isolation.stop("a template that only a run can render")
        if isinstance(value, DagParam):
            return value.resolve(cast(Context, self._context))
        if isinstance(value, LiteralValue):
            return self.isolation.copy(value.value, "an argument")
        if isinstance(value, PlainXComArg):
            return self._pull(value.operator.task_id, value.key)
        if type(value) in (list, tuple):
            return type(value)(map(self.rendered, value))
        if type(value) is dict:
            return {key: self.rendered(each) for key, each in value.items()}
        return self.isolation.copy(value, "an argument that is not plain data")

    def _call(self) -> Any:
        task, isolation = self._task, self.isolation
        function = task.python_callable if isinstance(task, PythonOperator) else cast(Any, type(task)).choose_branch
        code = getattr(inspect.unwrap(function), "__code__", None)
        # These are often None, and a stand-in cannot notice a test for that.
        for name in (*code.co_consts, *code.co_varnames) if code else ():
            if isinstance(name, str) and name.startswith("prev_") and name in context.KEYS:
                isolation.stop(name)
        copied = isolation.copy(function, "the code of a library")
        if not isinstance(task, PythonOperator):
            return copied(self._self(), self._context)
        self._context["templates_dict"] = self.rendered(task.templates_dict)
        args, kwargs = self.rendered(list(task.op_args)), self.rendered(dict(task.op_kwargs))
        call = SimpleNamespace(has_dag=task.has_dag, dag=task.dag, python_callable=function)
        vars(call).update(op_args=args, op_kwargs=kwargs)
        return copied(*args, **callables.kwargs_for(call, cast(Context, self._context)))

    def _self(self) -> Any:
        def attribute(name: str) -> Any:
            task = self._task
            if name == "log":
                return self.isolation.logger()
            value = inspect.getattr_static(task, name, self)
            if name in task.template_fields:
                return self.rendered(value)
            copied = self.isolation.copy(value, f"self.{name}")
            return MethodType(copied, own) if type(copied) is FunctionType and name not in vars(task) else copied

        own = self.isolation.stand_in("self", attribute)
        return own

    def _pull(self, task_ids: object = None, key: object = RETURN_KEY, **more: object) -> Any:
        """Only under all_success is the other task sure to have succeeded when this one runs."""
        forecaster, topology, own = self._forecaster, self._forecaster.topology, self._task.task_id
        is_sure = type(task_ids) is str and task_ids in topology.upstream[own] and key == RETURN_KEY and not more
        if is_sure and topology.tasks[own].rule is TriggerRule.ALL_SUCCESS:
            result = forecaster.result(forecaster.dag.get_task(str(task_ids)))
            self.read |= result.keys
            if not (result.unknown or result.error):
                return self.isolation.copy(_plain(result.value), f"the value of {task_ids}")
        return self.isolation.stop(f"the value of {task_ids}" if type(task_ids) is str else "an XCom")


def _plain(value: Any) -> Any:
    return dict(value.items()) if isinstance(value, _Watched) else value
