"""The base of every task."""

import contextlib
import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from turnout import settings
from turnout.core.backports import Self
from turnout.core.graph import Awaited, Location
from turnout.core.rules import TriggerRule
from turnout.core.values import RETURN_KEY
from turnout.sdk import dates
from turnout.sdk.definition import arguments, scope
from turnout.sdk.definition.ids import validate_key
from turnout.sdk.definition.params import ParamsDict
from turnout.sdk.definition.rules import OptionalUpstream
from turnout.sdk.definition.task_node import TaskNode
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.exceptions import TaskDeferralError, TaskDeferralTimeout, TaskDeferred
from turnout.sdk.notify.task_callbacks import CallbackAttribute
from turnout.sdk.runtime import client
from turnout.sdk.templates.template_fields import Renderer, Resolvable, contents
from turnout.sdk.utils.logging_mixin import LoggingMixin

if TYPE_CHECKING:
    import jinja2

    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.definition.mapped_operator import OperatorPartial
    from turnout.sdk.definition.task_group import TaskGroup
    from turnout.sdk.runtime.context import Context
    from turnout.sdk.task_instance import TaskInstance
    from turnout.sdk.triggers.base import BaseTrigger

Callbacks: TypeAlias = "Callable[[Context], object] | Sequence[Callable[[Context], object]] | None"

# The method that a deferred task resumes at when its trigger failed or timed out.
TRIGGER_FAILED = "__fail__"


def _total_weight(task: Any) -> int:
    counted = [] if task.weight_rule == "absolute" else task.get_flat_relatives(task.weight_rule == "upstream")
    return sum(each.priority_weight for each in [task, *counted])


# These attributes are computed when read. They are not properties, since subclasses assign to the same names.
_DERIVED: dict[str, Callable[[Any], Any]] = {
    "default_args": lambda task: dict(task._defaults) or None,
    "executor_config": lambda task: vars(task).setdefault("executor_config", {}),
    "operator_class": type,
    "priority_weight_total": _total_weight,
    "extra_links": lambda task: sorted(link.name for link in task.operator_extra_links),
    "operator_extra_link_dict": lambda task: {link.name: link for link in task.operator_extra_links},
}


class BaseOperator(TaskNode, LoggingMixin):
    """Subclasses implement execute(), and name in `template_fields` the attributes to render before it is called."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: Mapping[str, str] = {}
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    custom_operator_name: str | None = None
    ui_color = "#fff"
    ui_fgcolor = "#000"
    is_mapped = False
    is_async = False
    inherits_from_empty_operator = False
    start_from_trigger = False
    start_trigger_args: Any = None
    _logger_family = "operators"
    _needs_dates = True

    on_execute_callback = CallbackAttribute()
    on_success_callback = CallbackAttribute()
    on_failure_callback = CallbackAttribute()
    on_retry_callback = CallbackAttribute()
    on_skipped_callback = CallbackAttribute()

    start_date = dates.DateAttribute()
    end_date = dates.DateAttribute()
    _start_date: datetime | None
    _end_date: datetime | None

    # with_defaults sets these before any __init__ runs.
    defined_at: Location
    _defaults: dict[str, Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # An __init__ that is inherited from a mixin which is not an operator needs wrapping too.
        owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
        if owner is cls or not issubclass(owner, BaseOperator):
            cls.__init__ = arguments.with_defaults(cls.__init__)  # type: ignore[method-assign]
        for name in ("template_fields", "template_ext"):
            if isinstance(value := getattr(cls, name), str):
                setattr(cls, name, (value,))

    @arguments.with_defaults
    def __init__(
        self,
        *,
        task_id: str,
        dag: "DAG | None" = None,
        task_group: "TaskGroup | None" = None,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        retries: int | None = None,
        retry_delay: timedelta | float | None = None,
        retry_exponential_backoff: bool | float = False,
        max_retry_delay: timedelta | float | None = None,
        execution_timeout: timedelta | float | None = None,
        params: Mapping[str, Any] | None = None,
        do_xcom_push: bool = True,
        xcom_push: bool | None = None,
        multiple_outputs: bool = False,
        on_execute_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        pre_execute: "Callable[[Context], object] | None" = None,
        post_execute: "Callable[[Context, Any], object] | None" = None,
        inlets: Any = None,
        outlets: Any = None,
        map_index_template: str | None = None,
        render_template_as_native_obj: bool | None = None,
        owner: str | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        task_display_name: str | None = None,
        default_args: Mapping[str, Any] | None = None,
        **passive: Any,
    ) -> None:
        if unknown := passive.keys() - arguments.PASSIVE.keys():
            arguments.refuse_unknown(type(self), unknown)
            raise TypeError(f"{type(self).__name__} passes the argument {unknown.pop()!r} on, and nothing takes it.")
        for name, value in ({n: v for n, v in self._defaults.items() if n in arguments.PASSIVE} | passive).items():
            setattr(self, name, value)
        if "executor_config" in vars(self):
            # The task gets a copy, since default_args give one dict to many tasks and policies change it in place.
            vars(self)["executor_config"] = copy.copy(vars(self)["executor_config"]) or {}
        validate_key(task_id, what="task_id")

        self.trigger_rule = arguments.trigger_rule(trigger_rule)
        if retries is None:
            retries = settings.integer("core", "default_task_retries")
        self.retries = arguments.whole_number(retries, "retries")
        if retry_delay is None:
            retry_delay = settings.number("core", "default_task_retry_delay")
        self.retry_delay = dates.as_timedelta(retry_delay, "retry_delay")
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = dates.as_timedelta(max_retry_delay, "max_retry_delay") if max_retry_delay else None
        if execution_timeout is None and settings.text("core", "default_task_execution_timeout"):
            execution_timeout = settings.number("core", "default_task_execution_timeout")
        self.execution_timeout = (
            dates.as_timedelta(execution_timeout, "execution_timeout") if execution_timeout else None
        )

        # xcom_push is Airflow 1.10's name for do_xcom_push.
        self.do_xcom_push = do_xcom_push if xcom_push is None else xcom_push
        self.multiple_outputs = multiple_outputs
        self.on_execute_callback = on_execute_callback
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.on_retry_callback = on_retry_callback
        self.on_skipped_callback = on_skipped_callback
        self._pre_execute_hook = pre_execute
        self._post_execute_hook = post_execute
        self.inlets = arguments.as_list(inlets)
        self.outlets = arguments.as_list(outlets)
        self.map_index_template = map_index_template
        self.render_template_as_native_obj = render_template_as_native_obj
        self.owner = owner or settings.text("operators", "default_owner")

        dag, task_group = scope.placement(dag, task_group)
        self.start_date = dates.as_date(start_date, "start_date") or (dag and dag._start_date)
        self.end_date = dates.as_date(end_date, "end_date") or (dag and dag._end_date)
        self.params = ParamsDict(dag.params if dag else None)
        self.params.update(ParamsDict(self._defaults.get("params")))
        self.params.update(params or {})
        self._place(task_id, dag, task_group)
        self.task_display_name = task_display_name or self.task_id

    arguments.declare(__init__, arguments.PASSIVE)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # Python calls this only for unset attributes, so the passive arguments cost nothing unless they are given.
            if name in _DERIVED:
                return _DERIVED[name](self)
            if name in arguments.PASSIVE:
                return arguments.PASSIVE[name]
            return super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {self.__dict__.get('task_id')}>"

    @property
    def _logger_name(self) -> str | None:
        return vars(self).get("logger_name")

    @_logger_name.setter
    def _logger_name(self, name: str | None) -> None:
        vars(self)["logger_name"] = name

    @classmethod
    def partial(cls, **kwargs: Any) -> "OperatorPartial":
        """Takes the arguments that all instances of a mapped task share. Follow it with expand() or expand_kwargs()."""
        from turnout.sdk.definition.mapped_operator import OperatorPartial

        return OperatorPartial(cls, kwargs)

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return self.custom_operator_name or self.task_type

    @property
    def output(self) -> XComArg:
        return XComArg(self)

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets.extend(outlets)

    def get_inlet_defs(self) -> list[Any]:
        return self.inlets

    def get_outlet_defs(self) -> list[Any]:
        return self.outlets

    def dry_run(self) -> None:
        """Logs the text of each template field."""
        self.log.info("Dry run")
        for field in self.template_fields:
            if isinstance(text := getattr(self, field), str) and text:
                self.log.info("%s: %s", field, text)

    def run(
        self, start_date: datetime | None = None, end_date: datetime | None = None, *_: Any, **options: Any
    ) -> None:
        """For tests: runs one try in this process for each date of the schedule, creating runs as needed."""
        latest = end_date or self.end_date or dates.utcnow()
        for info in self.dag.iter_dagrun_infos_between(start_date or self.start_date, latest, align=False):
            client.script("task.run()").instance_to_run(self, info).run(**options)

    def clear(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        upstream: bool = False,
        downstream: bool = False,
        session: object = None,
    ) -> Any:
        above = self.get_flat_relative_ids(upstream=True) if upstream else ()
        below = self.get_flat_relative_ids(upstream=False) if downstream else ()
        return self.dag.clear([self.task_id, *above, *below], start_date, end_date, session=session)

    def get_task_instances(
        self, start_date: datetime | None = None, end_date: datetime | None = None, session: object = None
    ) -> "list[TaskInstance]":
        return self.dag._task_instances(start_date, end_date, session, task_id=self.task_id)

    def prepare_for_execution(self) -> Self:
        """Returns a copy, whose fields can be rendered while this task keeps its templates."""
        return copy.copy(self)

    def execute(self, context: "Context") -> Any:
        raise NotImplementedError(f"{self.task_type} has no execute method.")

    def pre_execute(self, context: "Context") -> None:
        pass

    def post_execute(self, context: "Context", result: Any = None) -> None:
        pass

    def on_kill(self) -> None:
        """Called when the task is stopped or times out. Cancel here whatever it started elsewhere."""

    def defer(
        self,
        *,
        trigger: "BaseTrigger",
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def _params_for_templates(self) -> Mapping[str, Any]:
        return self.params or {}

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: "Context") -> Any:
        kwargs = next_kwargs or {}
        if next_method == TRIGGER_FAILED:
            raise (TaskDeferralTimeout if kwargs.get("timed_out") else TaskDeferralError)(kwargs["error"])
        return getattr(self, next_method)(context, **kwargs)

    @staticmethod
    def xcom_push(context: "Context", key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    @staticmethod
    def xcom_pull(
        context: "Context", task_ids: Any = None, dag_id: str | None = None, key: str = RETURN_KEY, **options: Any
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, **options)

    @property
    def renders_natively(self) -> bool:
        if self.render_template_as_native_obj is not None:
            return self.render_template_as_native_obj
        return self.has_dag() and self.dag.render_template_as_native_obj

    def get_template_env(self, dag: "DAG | None" = None) -> "jinja2.Environment":
        from turnout.sdk.templates import jinja

        return jinja.environment(dag or self.get_dag(), native=self.renders_natively)

    def render_template(self, content: Any, context: "Context", jinja_env: "jinja2.Environment | None" = None) -> Any:
        return Renderer(self, context, jinja_env).render(content)

    def render_template_fields(self, context: "Context", jinja_env: "jinja2.Environment | None" = None) -> None:
        if self._overrides("prepare_template"):
            self.resolve_template_files()
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, self._final_values)
        for entity in (*(self.inlets or ()), *(self.outlets or ())):
            if not isinstance(entity, BaseOperator):
                Renderer(self, context, jinja_env).render_object(entity)

    def resolve_template_files(self) -> None:
        """Replaces each template file's name with its text, except for SQL, whose errors should name the file."""
        endings = tuple(ending for ending in self.template_ext if ending != ".sql")
        for field in self.template_fields:
            name = getattr(self, field, None)
            if isinstance(name, str) and name.endswith(endings) and id(name) not in self._final_values:
                environment = self.get_template_env()
                assert environment.loader is not None
                # A missing or binary file gets a clear error from rendering, unless prepare_template() handles it.
                with contextlib.suppress(OSError, UnicodeDecodeError):
                    setattr(self, field, environment.loader.get_source(environment, name)[0])
        self.prepare_template()

    def prepare_template(self) -> None:
        """Called when template files have been read, and before they are rendered."""

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(BaseOperator, method)

    # The id() of each value that an index of a mapped task got from another task. These are not rendered.
    _final_values: Collection[int] = ()

    def _do_render_template_fields(
        self,
        parent: object,
        template_fields: Sequence[str],
        context: "Context",
        jinja_env: "jinja2.Environment | None",
        seen_oids: Collection[int],
    ) -> None:
        Renderer(self, context, jinja_env, seen_oids).render_fields(parent, template_fields)

    def _render_nested_template_fields(
        self, content: object, context: "Context", jinja_env: "jinja2.Environment", seen_oids: set[int]
    ) -> None:
        Renderer(self, context, jinja_env, seen_oids).render_object(content)

    def _templated_values(self) -> list[Any]:
        return [getattr(self, field, None) for field in self.template_fields]

    def _awaits(self) -> Awaited | None:
        """What the task waits for in another DAG."""
        return None

    def _follow_inputs(self) -> None:
        """Makes this task depend on every task whose output it takes."""
        for value in contents(self._templated_values()):
            for source in value.references() if isinstance(value, Resolvable) else ():
                self._add_upstream(source, None)
            if isinstance(value, OptionalUpstream):
                value._precede(self)

    def _uses_dates(self) -> bool:
        """Whether the task is likely to need pendulum. If so, its DAG process imports that once for all tasks."""
        return self._needs_dates
