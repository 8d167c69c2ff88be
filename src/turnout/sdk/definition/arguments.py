"""Fills in an operator's arguments from default_args, and explains mistakes in them."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from turnout import settings
from turnout.core.errors import did_you_mean
from turnout.core.rules import TriggerRule
from turnout.sdk.definition import scope
from turnout.sdk.states import WeightRule
from turnout.sdk.utils import signatures

if TYPE_CHECKING:
    from turnout.sdk.definition.base_operator import BaseOperator

# Every operator accepts these arguments and keeps them as attributes, but they do not affect the run.
DESCRIPTIVE: dict[str, Any] = {
    **dict.fromkeys(["doc", "doc_md", "doc_json", "doc_yaml", "doc_rst", "logger_name", "provide_context"]),
    "allow_nested_operators": True,
}
# Airflow acts on these arguments and Turnout does not. docs/compatibility.md lists them.
NOT_ACTED_ON: dict[str, Any] = {
    "wait_for_past_depends_before_skipping": False,
    "resources": None,
    "executor": None,
    "executor_config": None,
}
# Users write sys.maxsize for "for ever", and PostgreSQL's integers have 32 bits.
MOST_RETRIES = 10**9
_WEIGHT_RULE = settings.text("core", "default_task_weight_rule")
# Only the scheduler reads these arguments, from the frozen graph.
FOR_SCHEDULER: dict[str, Any] = {
    "depends_on_past": False,
    "ignore_first_depends_on_past": False,
    "wait_for_downstream": False,
    "priority_weight": 1,
    "weight_rule": WeightRule.__members__.get(_WEIGHT_RULE.upper(), _WEIGHT_RULE),
    "pool": "default_pool",
    "pool_slots": 1,
    "queue": settings.text("operators", "default_queue"),
    "max_active_tis_per_dag": None,
    "max_active_tis_per_dagrun": None,
    "task_concurrency": None,
    "sla": None,
    # Airflow does not have this one.
    "total_timeout": None,
}
# These arguments are read only when a try fails.
FOR_FAILURES: dict[str, Any] = {"email": None, "email_on_retry": True, "email_on_failure": True, "retry_policy": None}
PASSIVE = DESCRIPTIVE | NOT_ACTED_ON | FOR_SCHEDULER | FOR_FAILURES | {"run_as_user": None}


def with_defaults(init: Callable[..., None]) -> Callable[..., None]:
    """Wraps one class's __init__, so that it takes from default_args the arguments that it names itself."""
    parameters = named_parameters(init, skip=1)
    takes_more = any(each.kind is each.VAR_KEYWORD for each in signatures.signature(init).parameters.values())
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]

    @functools.wraps(init)
    def wrapper(self: "BaseOperator", *args: Any, **kwargs: Any) -> None:
        if args:
            raise TypeError(f"{type(self).__name__} takes keyword arguments only, such as task_id={args[0]!r}.")
        is_outermost = "defined_at" not in self.__dict__
        if is_outermost:
            self.defined_at = scope.user_location()
            self._defaults = {}
            if takes_more and scope.open_dags and "task_group" not in kwargs:
                # Subclasses read `dag` from their **kwargs.
                kwargs.setdefault("dag", scope.current_dag())
        self._defaults = self._defaults | inherited_defaults(kwargs) | (kwargs.pop("default_args", None) or {})
        offered = {"dag": scope.current_dag()} | self._defaults if scope.open_dags else self._defaults
        kwargs = {name: offered[name] for name in offered.keys() & parameters.keys()} | kwargs
        if self._defaults and (takes_more or "default_args" in parameters):
            # Subclasses also read default_args, to pass them to mixins whose __init__ they call by hand.
            kwargs["default_args"] = self._defaults
        if missing := [name for name in required if name not in kwargs]:
            refuse_unknown(type(self), [name for name in kwargs if did_you_mean(name, missing)])
            raise TypeError(f"{type(self).__name__} needs the argument {' and '.join(map(repr, missing))}.")
        init(self, **kwargs)
        if is_outermost:
            self._follow_inputs()

    return wrapper


def declare(init: Callable[..., None], defaults: Mapping[str, Any]) -> None:
    """Adds to a signature the arguments that its ** parameter takes, since DAG factories pass only those listed."""
    *named, rest = signatures.signature(init).parameters.values()
    more = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
    init.__signature__ = inspect.Signature([*named, *more, rest])  # type: ignore[attr-defined]


def inherited_defaults(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
    return (dag.default_args if dag else {}) | (group.default_args if group else {})


def named_parameters(function: Callable[..., Any], skip: int = 0) -> dict[str, inspect.Parameter]:
    parameters = list(signatures.signature(function).parameters.values())[skip:]
    return {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


@functools.cache
def accepted(operator_class: type) -> frozenset[str]:
    inits = [vars(cls)["__init__"] for cls in operator_class.__mro__[:-1] if "__init__" in vars(cls)]
    return frozenset[str]().union(*(named_parameters(init, skip=1) for init in inits))


def has_own(operator_class: type, name: str) -> bool:
    """Whether an operator that was written for Airflow already uses a name to which Turnout gives a meaning."""
    classes = [cls for cls in operator_class.__mro__[:-1] if not cls.__module__.startswith("turnout.")]
    inits = [inspect.unwrap(vars(cls)["__init__"]) for cls in classes if "__init__" in vars(cls)]
    codes = [init.__code__ for init in inits if hasattr(init, "__code__")]
    return any(name in vars(cls) for cls in classes) or any(name in (*c.co_varnames, *c.co_names) for c in codes)


def refuse_unknown(operator_class: type, names: Collection[str]) -> None:
    known = accepted(operator_class)
    for name in names:
        if name not in known:
            called = getattr(operator_class, "custom_operator_name", None) or operator_class.__name__
            raise TypeError(f"{called} has no argument {name!r}.{did_you_mean(name, known) or ' Remove it.'}")


def trigger_rule(value: object) -> TriggerRule:
    if isinstance(value, str) and (rule := TriggerRule.__members__.get(value.upper())) and value.islower():
        return rule
    if str(value).startswith("at_least") or getattr(value, "__name__", "") == "at_least":
        try:
            return TriggerRule(str(value))
        except ValueError:
            raise ValueError("at_least needs a number from 1 up, as in trigger_rule=at_least(2).") from None
    names = [rule.value for rule in TriggerRule]
    advice = did_you_mean(str(value).lower(), names) or f" Use one of: {', '.join(names)}."
    raise ValueError(f"There is no trigger rule {value!r}.{advice}")


def whole_number(value: Any, name: str) -> int:
    try:
        return int(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a whole number, but is {value!r}.") from None


def as_list(value: Any) -> list[Any]:
    """Normalises an argument that may be one value, several, or None."""
    return [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]
