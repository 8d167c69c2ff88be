"""The facts of a DAG, gathered from its tasks."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, Literal, cast

from turnout import settings
from turnout.core.facts import DagFacts, Input, SelfSkip, TaskFacts, UnknownParam
from turnout.sdk.definition import arguments
from turnout.sdk.definition import dag as dag_module
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.operators.bash import BashOperator
from turnout.sdk.operators.branch import SkipMixin
from turnout.sdk.runtime import callables
from turnout.sdk.static_analysis import deciders, inputs, shell
from turnout.sdk.static_analysis.reach import DATE_NAMES, SKIP_SETTINGS, Sign, SignScanner, is_ours
from turnout.sdk.static_analysis.skip_conditions import Settings
from turnout.sdk.static_analysis.source import text_of
from turnout.sdk.static_analysis.templates import TemplateReader
from turnout.sdk.templates import template_fields

# Arguments of particular operators that are accepted and not acted on, with their defaults.
_NOT_ACTED_ON_BY_SOME = {"expect_airflow": True, "expect_pendulum": False}
# The attributes, of a task or of a partial(), that hold code which the task runs besides its class.
_CODE = (
    *("python_callable", "op_args", "op_kwargs", "output_processor"),
    *("pre_execute", "post_execute", "_pre_execute_hook", "_post_execute_hook"),
)
_METHODS = ("execute", "poke", "choose_branch")
# An operator with its own version of one of these may add params, or render its fields with others.
_RENDERING = ("render_template_fields", "render_template", "_do_render_template_fields", "get_template_env")
_DATE_IN_TEMPLATE = re.compile(rf"\{{[{{%].*\b({'|'.join(DATE_NAMES)})\b")


def facts_of(dag: DAG) -> DagFacts:
    reader = _TaskReader(dag)
    tasks = {task.task_id: reader.read(task) for task in dag.tasks}
    has_deciders = any(task.decides for task in tasks.values())
    return DagFacts(
        dag_id=dag.dag_id,
        tasks=tasks,
        group_roots={
            name: tuple(task.task_id for task in group.roots)
            for name, group in (dag.task_group_dict.items() if has_deciders else ())
        },
        ignored_arguments=_set_arguments(vars(dag), dag_module.NOT_ACTED_ON) + _ignored_in_deadlines(dag),
        left_to_dialect=tuple(_left_to_dialect(dag, reader.uses_dates)),
    )


def _ignored_in_deadlines(dag: DAG) -> tuple[str, ...]:
    names_executor = any(getattr(each.callback, "executor", None) for each in arguments.as_list(dag.deadline))
    return ("executor",) if names_executor else ()


class _TaskReader:
    """Gathers the facts of each task of one DAG."""

    def __init__(self, dag: DAG) -> None:
        self._scanner = SignScanner()
        self._templates = TemplateReader()
        self._macros = [dag.user_defined_macros, dag.user_defined_filters]
        self.uses_dates = False

    def read(self, task: BaseOperator) -> TaskFacts:
        is_mapped = isinstance(task, MappedOperator)
        cls = task.operator_class if isinstance(task, MappedOperator) else type(task)
        given = vars(task)
        if is_mapped:
            accepted = arguments.accepted(cast(type, cls))
            defaults = {name: value for name, value in task._defaults.items() if name in accepted}
            given = given | defaults | given.get("partial_kwargs", {})
        try:
            return self._read(task, cls, given)
        except Exception:
            # Inspecting a user's object can raise anything, and that must not stop the file from loading.
            return TaskFacts(decides=deciders.unread(cls, given), skips_others=not is_ours(cls))

    def _read(self, task: BaseOperator, cls: type[BaseOperator], given: Mapping[str, Any]) -> TaskFacts:
        fields = task._templated_values()
        values = list(template_fields.contents(fields))
        texts = [value for value in values if isinstance(value, str)]
        templates = [text for text in texts if "{" in text]
        # A user's operator may call anything that it was given.
        held = [] if is_ours(cls) else [value for value in given.values() if not is_ours(type(value))]
        code = [cls, *map(given.get, _CODE), *values, *held, *(self._macros if templates else ())]
        signs, skippers = self._scanner.scan(code)
        self.uses_dates |= Sign.USES_DATES in signs or any(map(_DATE_IN_TEMPLATE.search, templates))
        function = given.get("python_callable")
        bound = _bound_arguments(function, given)
        if skippers:
            fixed = Settings(cls, given, bound, is_mapped=isinstance(task, MappedOperator))
            signs |= Sign.RAISES_SKIP if any(fixed.allow_skip(*each) for each in skippers) else Sign.OPAQUE
        uses = self._templates.uses(task, texts, tuple(cls.template_ext))
        acts = [getattr(cls, name) for name in _METHODS if hasattr(cls, name)]
        usages = list(filter(None, map(inputs.usage, [function, *(each for each in acts if not is_ours(each))])))
        taken = [*uses.inputs, *(each for used in usages for each in used.inputs), *_passed(task, cls, function, bound)]
        pulls = [*uses.pulls, *(each for used in usages for each in used.pulls)]
        # The arguments of a mapped operator vary by item, and are not known until the run.
        varies = isinstance(task, MappedOperator) and not task._expands_op_kwargs
        self_skip = _self_skip(cls, given, signs)
        return TaskFacts(
            self_skip=SelfSkip.UNKNOWN if varies and self_skip is SelfSkip.NO else self_skip,
            decides=deciders.read(task, cls, given, bound, signs),
            skips_others=bool(given.get("propagate_skipped_state"))
            or (issubclass(cls, SkipMixin) and not is_ours(cls) and Sign.SKIPS_OTHERS in signs),
            inputs=tuple(dict.fromkeys(taken)),
            pulls=tuple(pulls),
            judges_others=any(each.judges_others for each in usages),
            run_as_user=str(user) if (user := given.get("run_as_user")) else None,
            ignored_arguments=_set_arguments(given, arguments.NOT_ACTED_ON)
            + tuple(name for name, default in _NOT_ACTED_ON_BY_SOME.items() if given.get(name, default) != default),
            # A mapped operator may expand its params.
            unknown_params=() if varies else _unknown_params(task, cls, given, uses.params),
            links_here=cls._awaits is not BaseOperator._awaits and all(map(is_ours, acts)),
        )


def _self_skip(cls: type[BaseOperator], given: Mapping[str, Any], signs: Sign) -> SelfSkip:
    if Sign.RAISES_SKIP in signs or any(map(given.get, SKIP_SETTINGS)):
        return SelfSkip.SHOWN
    if issubclass(cls, BashOperator):
        by_exit = shell.self_skip(given.get("bash_command"), given.get("skip_on_exit_code", 99))
    else:
        by_exit = SelfSkip.SHOWN if given.get("skip_on_exit_code") else SelfSkip.NO
    is_opaque = Sign.OPAQUE in signs or given.get("start_from_trigger")
    return SelfSkip.UNKNOWN if is_opaque and by_exit is SelfSkip.NO else by_exit


def _bound_arguments(function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    args, kwargs = given.get("op_args") or (), given.get("op_kwargs") or {}
    if not (callable(function) and isinstance(args, list | tuple) and isinstance(kwargs, dict) and (args or kwargs)):
        return {}
    try:
        return dict(callables.signature(function).bind_partial(*args, **kwargs).arguments)
    except TypeError:
        return {}


def _passed(task: BaseOperator, cls: type[BaseOperator], function: object, bound: Mapping[str, Any]) -> list[Input]:
    """The outputs of other tasks that are among the task's arguments."""
    if function:
        return list(inputs.of_arguments(bound, inputs.usage(function)))
    sources = () if task.is_mapped else template_fields.references(task._templated_values())
    return [Input(source.task_id, is_unread=not is_ours(cls)) for source in sources]


def _unknown_params(
    task: BaseOperator, cls: type[BaseOperator], given: Mapping[str, Any], used: tuple[str, ...]
) -> tuple[UnknownParam, ...]:
    declared = {*task.dag.params, *(task.params or ()), *(given.get("params") or ())} if used else set()
    unknown = [name for name in dict.fromkeys(used) if name not in declared]
    if not unknown or not all(is_ours(getattr(cls, name)) for name in _RENDERING):
        return ()
    import jinja2

    fails = issubclass(task.get_template_env().undefined, jinja2.StrictUndefined)
    return tuple(UnknownParam(name, tuple(sorted(declared)), fails) for name in unknown)


def _set_arguments(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the arguments that were set to a true value other than their default. A false one requests nothing."""
    return tuple(name for name in defaults if name in given and given[name] and given[name] != defaults[name])


def _left_to_dialect(dag: DAG, uses_dates: bool) -> Iterator[Literal["catchup", "schedule"]]:
    if dag.dialect == 2 or not isinstance(dag.schedule, str | timedelta) or dag.schedule in ("@once", "@continuous"):
        return
    text = text_of(dag.defined_at.file)
    if re.search(r"\b(airflow\.sdk|from turnout|import turnout)\b", text):
        return
    if "catchup" not in text and settings.lookup("scheduler", "catchup_by_default") is None:
        yield "catchup"
    kind = "cron" if isinstance(dag.schedule, str) else "delta"
    if uses_dates and settings.lookup("scheduler", f"create_{kind}_data_intervals") is None:
        yield "schedule"
